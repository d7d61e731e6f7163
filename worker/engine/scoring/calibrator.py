"""A fit bound to the live shape: the only way from a ranking to a probability."""

import numpy as np

from worker.calibration.curve import LOGIT_MARGIN, METHODS
from worker.calibration.fitting import require_shape
from worker.calibration.refusal import Refusal
from worker.numeric import Array, inner, portable
from worker.wire.fit import Fit
from worker.wire.outgoing import HAS_PROBABILITY, MAY_BE_PRODUCTIVE, MAY_BE_UNPRODUCTIVE, NO_EVIDENCE

LEAST, MOST = 1e-9, 1 - 1e-7
"""A probability stays within these, which single precision keeps apart from 0 and 1."""

_ISOTONIC, _LOGIT = METHODS.index("isotonic"), METHODS.index("logit")


class Calibrator:
    """Raises `Refusal` unless `fit` holds a fit made under `live_shape`."""

    __slots__ = ("_knots", "_method", "_numbers")

    def __init__(self, fit: Fit, live_shape: str) -> None:
        knots, sets, support = fit.knots, fit.sets, fit.support
        if fit.method is None or knots is None or sets is None or support is None:
            raise Refusal("no_fit", "this message holds no fit")
        require_shape(fit.shape, live_shape)
        self._method = METHODS.index(fit.method)
        self._knots = np.column_stack([knots.ranking, knots.probability, knots.low, knots.high])
        limits = (support.start, support.stop, sets.productive_from, sets.unproductive_to)
        self._numbers = np.array([fit.slope or 0.0, fit.intercept or 0.0, *limits])

    def read(self, decisions: Array) -> None:
        """Fill `probability`, `low`, `high`, `plausible` and `reason` from each decision's `ranking`."""
        _read(decisions, self._method, self._knots, self._numbers)


@inner
def _read(decisions: Array, method: int, knots: Array, numbers: Array) -> None:
    """`knots` is (two or more, 4): ranking, probability, low, high."""
    slope, intercept, start, stop = numbers[0], numbers[1], numbers[2], numbers[3]
    productive_from, unproductive_to = numbers[4], numbers[5]
    for row in range(len(decisions)):
        decision = decisions[row]
        ranking = decision["ranking"]
        if not start <= ranking <= stop:
            decision["probability"] = decision["low"] = decision["high"] = np.nan
            decision["plausible"], decision["reason"] = 0, NO_EVIDENCE
            continue
        at, span = 0, len(knots) - 1
        while span > 1:
            half = span // 2
            at += half * (knots[at + half, 0] <= ranking)
            span -= half
        along = (ranking - knots[at, 0]) / (knots[at + 1, 0] - knots[at, 0])
        if method == _ISOTONIC:
            probability = _between(knots, at, 1, along)
        elif method == _LOGIT:
            held = min(max(ranking, LOGIT_MARGIN), 1 - LOGIT_MARGIN)
            probability = portable.sigmoid(slope * portable.log(held / (1 - held)) + intercept)
        else:
            probability = portable.sigmoid(slope * ranking + intercept)
        probability = min(max(probability, LEAST), MOST)
        plausible = MAY_BE_PRODUCTIVE * (ranking >= productive_from)
        plausible += MAY_BE_UNPRODUCTIVE * (ranking <= unproductive_to)
        if plausible == 0:
            plausible = MAY_BE_PRODUCTIVE if probability >= 0.5 else MAY_BE_UNPRODUCTIVE
        decision["probability"] = probability
        decision["low"] = min(_between(knots, at, 2, along), probability)
        decision["high"] = max(_between(knots, at, 3, along), probability)
        decision["plausible"], decision["reason"] = plausible, HAS_PROBABILITY


@inner
def _between(knots: Array, at: int, column: int, along: float) -> float:
    return float(knots[at, column] + along * (knots[at + 1, column] - knots[at, column]))
