"""A day's capacity for reviews, paced by the tenant's usual day."""

from typing import Any

import numpy as np

from worker.numeric import inner
from worker.settings.duration import DAY

_PARTS = 96
_DAYS = 32
"""Reviews are counted for this many days around today, as a late transaction counts in its own day too."""
_LEARNING = 0.2
_AHEAD = 0.15
"""Reviews may run this share of the capacity ahead of the usual day."""
_LOOSEST = 8.0
"""To use up what is left, the line may fall until it passes this many times the day's share of alerts."""

CAPACITY = np.dtype(
    [(name, "<i8") for name in ("today", "days", "part", "first_part", "alerts", "samples")]
    + [(name, "<f8") for name in ("seen", "usual", "usual_before")]
    + [("seen_parts", "<f8", _PARTS), ("usual_parts", "<f8", _PARTS)]
    + [("day", "<i8", _DAYS), ("used", "<i8", _DAYS)]
)
"""Transactions today and on a usual day: in all, before the present quarter of an hour, and in each."""


@inner
def _begin_day(state: Any, day: int, part: int) -> None:
    if state.seen:
        if state.days == 0:  # the first day began late, so its average stands for the hours before
            for each in range(state.first_part):
                state.seen_parts[each] = state.seen / (_PARTS - state.first_part)
        state.days += 1
        step, state.usual = max(1 / state.days, _LEARNING), 0
        for each in range(_PARTS):
            state.usual_parts[each] += step * (state.seen_parts[each] - state.usual_parts[each])
            state.usual += state.usual_parts[each]
            state.seen_parts[each] = 0
    state.today, state.first_part = day, part
    state.part = state.alerts = state.samples = state.seen = state.usual_before = 0


@inner
def count(state: Any, now: int) -> tuple[float, float]:
    """Count a transaction. Gives how many today may still bring, with it, and the share of a usual day gone.

    Within a quarter of an hour it goes by counts, so that a file with dates and no times is paced too.
    """
    day, part = now // DAY, now % DAY * _PARTS // DAY
    if day > state.today or day < state.today - 1:  # a young clock may fall
        _begin_day(state, day, part)
    while day == state.today and state.part < part:
        state.usual_before += state.usual_parts[state.part]
        state.part += 1
    state.seen += 1
    state.seen_parts[state.part] += 1
    if state.days == 0:
        gone = state.part + 0.5
        return 1 + state.seen * (_PARTS - gone) / (gone - state.first_part), gone / _PARTS
    seen, usual = state.seen_parts[state.part], state.usual_parts[state.part]
    gone = state.usual_before + min(seen, usual)
    pace = (state.seen + state.usual / 10) / (gone + state.usual / 10)
    return 1 + max(pace * (state.usual - gone), seen / 20), gone / state.usual


@inner
def _slot(state: Any, day: int) -> int:
    day = day if abs(day - state.today) < _DAYS // 2 else state.today
    if state.day[day % _DAYS] != day:
        state.day[day % _DAYS], state.used[day % _DAYS] = day, 0
    return int(day % _DAYS)


@inner
def room(state: Any, per_day: int, time: int) -> int:
    """The reviews left for a transaction of this time. A late one needs room today, and in its own day."""
    own, charged = _slot(state, time // DAY), _slot(state, max(time // DAY, state.today))
    return int(per_day - max(state.used[own], state.used[charged]))


@inner
def use(state: Any, time: int, alert: bool) -> None:
    own, charged = _slot(state, time // DAY), _slot(state, max(time // DAY, state.today))
    state.used[own] += 1
    state.used[charged] += charged != own
    state.alerts += alert
    state.samples += not alert


@inner
def pace(
    state: Any, per_day: int, sampled: float, left: int, coming: float, gone: float
) -> tuple[float, float, bool]:
    """The shares of transactions to alert on and to sample now, and whether the sample is ahead of its pace.

    `sampled` is the sample's part of the capacity.
    """
    share = per_day / (state.seen + coming - 1)
    sample, ahead = min(sampled * share, 1.0), state.samples > sampled * per_day * (gone + _AHEAD)
    # Alerts leave the last place to the sample, so that while any row has a chance, all do.
    if left <= (sampled > 0 and per_day > 2) or state.alerts > per_day * (gone + _AHEAD):
        return 0.0, sample, ahead
    return min(max(left / coming - sample, 0.0), _LOOSEST * (1 - sampled) * share), sample, ahead
