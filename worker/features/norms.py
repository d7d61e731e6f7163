"""What is usual across a tenant: the hours of its day, and the running mean and spread of a column."""

import numpy as np

from worker.features.aggregates import Record, decays
from worker.numeric import Array, inner, kernel
from worker.settings.duration import DAY

_MEMORY = 10_000
_WARM_UP = 30
MOMENTS = 3 + _WARM_UP + 1
"""A column's count, mean and variance, its first values, and a cell for a signal's tail."""
DEVIATION, OVER_MEAN, UNDER_MEAN = range(3)

HOURS = 27
"""A decayed count for each hour, their total, the latest day and how many days there have been."""
_TOTAL, _LATEST, _DAYS = range(24, HOURS)
_FEWEST_DAYS = 4


@inner
def learn_hour(hours: Array, event: Record) -> float:
    """Count the event. Gives the average hour's count over that of its own hour."""
    day, hour = min(event.time, event.latest) // DAY, event.time % DAY * 24 // DAY
    if day > hours[_LATEST]:
        kept = decays(day - hours[_LATEST])[2]
        for place in range(_LATEST):
            hours[place] *= kept
        hours[_LATEST], hours[_DAYS] = day, hours[_DAYS] + 1
    hours[hour] += 1
    hours[_TOTAL] += 1
    return (hours[_TOTAL] / 24 + 1) / hours[hour] if hours[_DAYS] >= _FEWEST_DAYS else np.nan


@kernel
def compare(values: Array, comparisons: Array, moments: Array) -> None:
    """Each of `comparisons` is a column to read, one to write, and how. It has a row of `moments`.

    A DEVIATION is in standard deviations, with its sign.
    """
    for place, moment in enumerate(moments):
        source, target, how = comparisons[place]
        for row in values:
            step = row[source] - moment[1]
            if np.isnan(step):
                continue
            if moment[0] < _WARM_UP:
                moment[3 + int(moment[0])] = row[source]
                moment[0] += 1
                if moment[0] == _WARM_UP:
                    moment[1], moment[2] = _trimmed(moment[3:-1])
                continue
            spread = np.sqrt(moment[2]) if moment[2] > 0 else max(abs(moment[1]), 1.0)
            if how == DEVIATION and moment[2] > 0:
                row[target] = min(max(step / spread, -1e9), 1e9)
            elif how != DEVIATION and moment[1] > 0 and row[source] >= 0:
                row[target] = min(
                    row[source] / moment[1] if how == OVER_MEAN else moment[1] / row[source], 1e9
                )
            step = min(max(step, -10 * spread), 10 * spread)  # one wild value must not hide all later ones
            moment[0] = min(moment[0] + 1, _MEMORY)
            moment[1] += step / moment[0]
            moment[2] = (1 - 1 / moment[0]) * (moment[2] + step * step / moment[0])


@kernel
def _trimmed(values: Array) -> tuple[float, float]:
    """The mean and variance, with the two values at each end drawn in to the third."""
    ordered = np.sort(values)
    drawn = np.minimum(np.maximum(ordered, ordered[2]), ordered[-3])
    return float(drawn.mean()), float(drawn.var())
