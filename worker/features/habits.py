"""Each account's usual value of a signal."""

import numpy as np
from numpy import uint64 as u64

from worker.features.aggregates import advance, decays, ratio
from worker.numeric import Array, inner
from worker.numeric.hashing import combine
from worker.numeric.table import upsert

HABIT = np.dtype([("key", "<u8"), ("last", "<i8"), ("owner", "<u8"), ("count", "<f4"), ("mean", "<f4")])

_FEWEST = 1.5
_OUTLIER = 100.0


@inner
def compare_with_habit(
    events: Array, signal: u64, rows: Array, index: Array, values: Array, source: int, over: int, above: int
) -> None:
    """Put the column `source` over the account's mean of it in `over`, and less that mean in `above`.

    An account needs two values to have a mean, and only values from 0 up have a ratio.
    """
    for i, event in enumerate(events):
        value = values[i, source]
        if np.isnan(value):
            continue
        habit = rows[upsert(rows, index, combine(event.account, signal))]
        days, late = advance(habit, event)
        if habit.count >= _FEWEST:
            values[i, above] = value - habit.mean
            if habit.mean > 0 and value >= 0:
                values[i, over] = ratio(value, habit.mean)
                value = min(value, np.float32(_OUTLIER * habit.mean))
        weight = decays(late)[2]
        habit.owner, habit.count = event.account, habit.count * decays(days)[2] + weight
        habit.mean += (value - habit.mean) * weight / habit.count
