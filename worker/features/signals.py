"""A tenant's own numbers: against each account's habit, against their own tail, and as a baseline."""

import numpy as np
from numpy import uint64 as u64

from worker.features.aggregates import advance, decays, ratio
from worker.features.built_in import built_in_of
from worker.numeric import Array, inner
from worker.numeric.hashing import combine
from worker.numeric.portable import log
from worker.numeric.table import upsert

HABIT = np.dtype([("key", "<u8"), ("last", "<i8"), ("owner", "<u8"), ("count", "<f4"), ("mean", "<f4")])

VALUE, DEVIATION, OVER_ACCOUNT, ABOVE_ACCOUNT, EXTREMITY, COINCIDENCE = range(6)
"""A signal's columns, from its first."""

_TAIL, _FIRST_TAIL, _STEP = 0.001, 4.0, 0.05
"""The deviation that this share of values exceed is tracked from this guess, by steps of this part of it."""
_FEWEST = 1.5
_OUTLIER = 100.0


@inner
def compare_with_habit(
    events: Array, signal: u64, rows: Array, index: Array, values: Array, first: int
) -> None:
    """Fill OVER_ACCOUNT and ABOVE_ACCOUNT for the signal whose columns begin at `first`.

    An account needs two values to have a mean, and only values from 0 up have a ratio.
    """
    for i, event in enumerate(events):
        value = values[i, first + VALUE]
        if np.isnan(value):
            continue
        habit = rows[upsert(rows, index, combine(event.account, signal))]
        days, late = advance(habit, event)
        if habit.count >= _FEWEST:
            values[i, first + ABOVE_ACCOUNT] = value - habit.mean
            if habit.mean > 0 and value >= 0:
                values[i, first + OVER_ACCOUNT] = ratio(value, habit.mean)
                value = min(value, np.float32(_OUTLIER * habit.mean))
        weight = decays(late)[2]
        habit.owner, habit.count = event.account, habit.count * decays(days)[2] + weight
        habit.mean += (value - habit.mean) * weight / habit.count


@inner
def weigh_deviation(values: Array, first: int, moments: Array) -> None:
    """Fill EXTREMITY and COINCIDENCE from the DEVIATION, which then loses its sign.

    The last of `moments` is the deviation at which the signal's own tail begins.
    """
    for i, out in enumerate(values):
        row, height = built_in_of(values, i), out[first + DEVIATION]
        if np.isnan(height):
            continue
        size, tail = min(max(row.amount_over_tenant, 1.0), 3.0), moments[-1] or _FIRST_TAIL
        out[first + DEVIATION], out[first + EXTREMITY] = abs(height), abs(height) / tail
        out[first + COINCIDENCE] = np.fmax(row.hour_rarity, 1.0) * size * (1 + min(max(height, 0.0), 2.0))
        moments[-1] = max(tail * (1 + _STEP * ((abs(height) > tail) - _TAIL)), _FIRST_TAIL)


@inner
def add_baseline(scores: Array, values: Array, column: int) -> None:
    """Its log-odds go in the next column."""
    for i, score in enumerate(scores):
        if not np.isnan(score):
            chance = min(max(score, 1e-12), 1 - 1e-12)
            values[i, column], values[i, column + 1] = score, log(chance / (1 - chance))
