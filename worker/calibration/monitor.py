"""A running check of published probabilities against what happened."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.calibration.bounds import clopper_pearson
from worker.calibration.measures import RARE_EDGES, Bin, Bins, Tally
from worker.calibration.refusal import CalibrationError
from worker.numeric import arguments


class Estimate(NamedTuple):
    share: float | None
    low: float
    high: float


class CalibrationMonitor:
    """Counts outcomes by the probability that was published, in constant memory. It never forgets.

    >>> monitor = CalibrationMonitor()
    >>> monitor.update([0.02] * 100, [1] * 10 + [0] * 90)
    >>> [round(value, 3) for value in monitor.estimate(0.02)], round(monitor.error(), 3)
    ([0.1, 0.049, 0.176], 0.08)
    >>> monitor.estimate(0.6)
    Estimate(share=None, low=0.0, high=1.0)
    """

    def __init__(self, bins: Bins = RARE_EDGES, *, alpha: float = 0.05, min_size: float = 10) -> None:
        self.alpha = checks.level(alpha)
        self.min_size = arguments.number(min_size, "min_size", CalibrationError)
        self._tally = Tally(bins)

    def update(self, probability: ArrayLike, productive: ArrayLike, weight: ArrayLike | None = None) -> None:
        self._tally.add(probability, productive, weight)

    def estimate(self, probability: float) -> Estimate:
        """The productive share in this probability's bin, with bounds. None below `min_size` rows' worth."""
        tally, probability = self._tally, arguments.number(probability, "probability", CalibrationError)
        index = tally.index(checks.unit(probability, "probabilities"))
        if not tally.rows[index]:
            return Estimate(None, 0.0, 1.0)
        share = float(tally.observed[index] / tally.weight[index])
        size = np.round(tally.weight[index] ** 2 / tally.squares[index], 9)
        low, high = clopper_pearson(share * size, size, self.alpha)
        return Estimate(share if size >= self.min_size else None, float(low), float(high))

    def reliability(self) -> list[Bin]:
        return self._tally.bins()

    def error(self) -> float | None:
        """The expected calibration error, from each bin's mean probability; None before any outcome."""
        return self._tally.expected_error() if self._tally.rows.any() else None
