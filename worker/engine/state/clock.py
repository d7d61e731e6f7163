"""A tenant's clock: its event time, which no single record can make jump."""

from typing import Any

import numpy as np

from worker.engine.state.part import Part
from worker.numeric import Array, inner
from worker.settings.duration import DAY, HOUR

WITNESSES = 5
"""The clock is the median time of this many latest transactions, and never falls once it has seen them."""

CLOCK = np.dtype(
    [
        ("now", "<i8"),
        ("recent", "<i8", WITNESSES),
        ("pace", "<f8"),  # its usual step
        ("accepted", "<i8"),  # transactions so far
        ("judged", "<i8"),  # evidence so far: judgments that changed something, and matured silence
        ("joined_at", "<i8"),  # the clock when a judgment last did; 0 if none has
    ]
)


class Clock(Part):
    """How far a tenant's transactions and judgments have come."""

    saved = ("record", "active", "swept_at")

    def __init__(self) -> None:
        self.record = np.zeros(1, CLOCK)
        self.active = False
        """Whether a transaction has come since the last refit tick."""
        self.swept_at = 0
        """When old state was last expired."""

    def __getitem__(self, field: str) -> int:
        return int(self.record[field].item())

    @property
    def now(self) -> int:
        return self["now"]

    def writable(self) -> Array:
        self.changed = True
        return self.record

    def set_active(self, active: bool) -> None:
        if active != self.active:
            self.changed, self.active = True, active

    def note_sweep(self) -> None:
        self.changed, self.swept_at = True, self.now


@inner
def advance(clock: Any, time: int) -> int:
    """Count one transaction. Gives the latest time that is believable now."""
    clock.recent[clock.accepted % WITNESSES] = time
    clock.accepted += 1
    if clock.accepted < WITNESSES:
        clock.now = min(clock.now, time) if clock.accepted > 1 else time
        return time
    a, b, c, d, e = clock.recent[0], clock.recent[1], clock.recent[2], clock.recent[3], clock.recent[4]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    step = max(max(min(low, high), min(max(low, high), e)) - clock.now, 0)
    clock.now += step
    clock.pace += (min(step, DAY) - clock.pace) / 16
    # The median trails by two records, which for a quiet tenant is a long time.
    return int(clock.now + max(HOUR, int(16 * clock.pace)))
