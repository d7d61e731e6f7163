"""A tenant's clock: its event time, which a few odd records can neither carry off nor hold back."""

from typing import Any

import numpy as np

from worker.engine.state.part import Part
from worker.numeric import Array, inner
from worker.settings.duration import DAY, HOUR

WITNESSES = 5
"""The clock follows the median time of this many latest transactions."""
FAR = 2 * DAY
"""From the clock, or more for a quiet tenant. A step that long is a leap, and a row that old is behind."""

_LEAP, _WILD_LEAP = 32, 2048
"""Transactions in a row that confirm a leap, and one of over a year or into the future."""
_UNSETTLED = 128
"""For so many first transactions the clock leaps freely, and for twice as many it may fall back."""
_LATEST, _FLOOD = 64, 32
"""A backfill is under way while at least `_FLOOD` of the `_LATEST` transactions are behind."""

CLOCK = np.dtype(
    [
        ("now", "<i8"),
        ("recent", "<i8", WITNESSES),
        ("pace", "<f8"),  # its usual step
        ("accepted", "<i8"),  # transactions so far
        ("judged", "<i8"),  # evidence so far: judgments that changed something, and matured silence
        ("joined_at", "<i8"),  # the clock when a judgment last did; 0 if none has
        ("leaping", "<i8"),  # transactions in a row that have asked for a leap
        ("settled", "<i8"),  # the clock at a time when intake had no backlog left to merge
        ("behind", "<u8"),  # a bit for each of the latest transactions
        ("behind_count", "<i8"),
        ("backfilled", "<i8"),  # of `accepted`
        ("reports", "<i8"),  # productive judgments of decisions that went to no reviewer
        ("lost_before", "<i8"),  # nothing is left of some decisions before this time
        ("concluded", "<i8"),  # judgments that were joined or given up
        ("found", "<f8"),  # the share of the latest that found their transaction
        ("placed", "<f8"),  # and that had only their own identifiers to go by
    ]
)


class Clock(Part):
    """How far a tenant's transactions and judgments have come."""

    saved = ("record", "active", "active_at", "swept_at", "mark")

    def __init__(self) -> None:
        self.record = np.zeros(1, CLOCK)
        self.active = False
        """Whether a transaction has come since the last refit tick."""
        self.active_at = 0
        """The time of the last tick that found it so."""
        self.swept_at = 0
        """When old state was last expired."""
        self.mark = (0, 0)
        """A tick's time, and the clock then. It is settled once the watermark has passed that tick."""

    def __getitem__(self, field: str) -> int:
        return int(self.record[field].item())

    @property
    def now(self) -> int:
        return self["now"]

    def share(self, field: str) -> float | None:
        return float(self.record[field].item()) if self["concluded"] else None

    def writable(self) -> Array:
        self.changed = True
        return self.record

    def note_transaction(self) -> None:
        self.changed = self.active = True

    def note_tick(self, at: int, watermark: int | None) -> None:
        if self.active or not self.active_at:
            self.changed, self.active, self.active_at = True, False, at
        marked_at, marked = self.mark
        if watermark is not None and watermark >= marked_at and self["settled"] != self.now:
            self.writable()["settled"], self.mark = min(marked, self.now), (at, self.now)

    def note_sweep(self, lost_before: int) -> None:
        self.swept_at, self.writable()["lost_before"] = self.now, max(self["lost_before"], lost_before)


@inner
def is_behind(clock: Any, time: int, then: int) -> bool:
    """Whether no disorder explains so old a time. `then` is the clock a backlog's disorder ago."""
    return bool(time < clock.now - FAR and time < max(then, clock.settled))


@inner
def is_flooded(clock: Any) -> bool:
    return bool(clock.behind_count >= _FLOOD)


@inner
def count(clock: Any, behind: bool) -> None:
    clock.accepted += 1
    clock.behind_count += np.int64(behind) - np.int64(clock.behind >> np.uint64(_LATEST - 1))
    clock.behind = clock.behind << np.uint64(1) | np.uint64(behind)


@inner
def horizon(clock: Any) -> int:
    """The latest time that is believable. The median trails by two records, which can be a long time."""
    return int(clock.now + max(HOUR, int(16 * clock.pace)))


@inner
def advance(clock: Any, time: int, at: int, rows: Array) -> int:
    """Take in the time of a counted transaction that intake took at `at`. Gives the time that it seems to be.

    `rows` are the earlier decisions. Their times are put right when the clock turns out to have been wrong.
    """
    live = clock.accepted - clock.backfilled
    clock.recent[(live - 1) % WITNESSES] = min(time, at)
    earliest = min(time, at) if live == 1 else min(time, at, clock.now)
    median = _median(clock.recent) if live >= WITNESSES else earliest
    step, far = median - clock.now, FAR + 16 * clock.pace
    if live < WITNESSES or (step < -far and live < 2 * _UNSETTLED):
        clock.now, clock.settled, clock.joined_at = median, 0, min(clock.joined_at, median)
        for row in rows:
            row.time = min(row.time, median)
        return median
    if step > far and live >= _UNSETTLED:
        clock.leaping += 1
        if clock.leaping < (_WILD_LEAP if step > 365 * DAY or time - at > DAY else _LEAP):
            return median
        for row in rows[max(len(rows) - clock.leaping + 1, 0) :]:
            row.time = median
    step, clock.leaping = max(step, 0), 0
    clock.now += step
    clock.pace += (min(step, max(DAY, 4 * clock.pace)) - clock.pace) / 16
    return int(clock.now)


@inner
def _median(five: Array) -> int:
    a, b, c, d, e = five[0], five[1], five[2], five[3], five[4]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return int(max(min(low, high), min(max(low, high), e)))
