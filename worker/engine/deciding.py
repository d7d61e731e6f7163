"""The kernels that open a run of decisions and, once they are whole, remember them."""

import numpy as np

from worker.numeric import Array, inner
from worker.numeric.portable import six_places
from worker.wire.outgoing import HAS_PROBABILITY, NO_EVIDENCE, STALE


@inner
def _bfloat(value: float) -> np.uint16:
    return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))


@inner
def begin(
    decisions: Array, scores: Array, values: Array, inputs: Array, sequence: int, stamp: int, reason: int
) -> None:
    """Give each decision its score and no probability. Pack the score and feature `values` into `inputs`."""
    for i, decision in enumerate(decisions):
        decision.sequence, decision.stamp, decision.reason = sequence + i, stamp, reason
        decision.score = decision.ranking = six_places(scores[i])
        decision.probability = decision.low = decision.high = np.nan
        inputs[i, 0] = _bfloat(decision.score)
        for column in range(values.shape[1]):
            inputs[i, column + 1] = _bfloat(values[i, column])


@inner
def finish(
    decisions: Array, admitted: Array, rows: Array, vouched_at: int, max_age: int, ranked: bool, history: int
) -> None:
    """Withdraw probabilities that have gone stale, and copy the decisions into their remembered `rows`."""
    for i, decision in enumerate(decisions):
        row = rows[i]
        read = decision.reason == HAS_PROBABILITY or decision.reason == NO_EVIDENCE
        if read and row.time - min(admitted[i].heard_at, vouched_at) > max_age:
            decision.probability = decision.low = decision.high = np.nan
            decision.reason, decision.plausible = STALE, 0
        row.score, row.ranking, row.probability = decision.score, decision.ranking, decision.probability
        row.propensity, row.alert, row.sampled = decision.propensity, decision.alert, decision.sampled
        row.plausible, row.ranked, row.history = decision.plausible, ranked, history
