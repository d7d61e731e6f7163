"""The limits on input, and why a message or a file's row is refused."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from worker.numeric import Array
from worker.wire.batch import Origin
from worker.wire.outgoing import INPUT_SHOWN, Rejected

MESSAGE_BYTES = 262_144
NESTING = 32
IDENTIFIER_BYTES = 256
OBJECT_BYTES = 4096
"""Of `signals`, and of `carry`."""
AMOUNT = 1e15
WEIGHTS = (1e-6, 1e6)
YEARS = (1970, 2199)

Reason = Literal[
    "tombstone",
    "too_large",
    "too_deep",
    "not_json",
    "not_utf8",
    "not_object",
    "bad_row",
    "unknown_schema",
    "bad_schema",
    "bad_record",
    "missing",
    "wrong_type",
    "too_long",
    "not_finite",
    "out_of_range",
    "bad_value",
]


class Fault(NamedTuple):
    reason: Reason
    field: str | None
    message: str


TOMBSTONE = Fault("tombstone", None, "the message has no value")
TOO_LARGE = Fault("too_large", None, f"the message is longer than {MESSAGE_BYTES} bytes")
FILTERED = Fault("bad_value", None, "a filter passes over it")
"""Of a row that a filter passes over. It is counted, and is no rejection."""


def missing(field: str) -> Fault:
    return Fault("missing", field, f"{field} is missing or empty")


def not_finite(field: str) -> Fault:
    return Fault("not_finite", field, f"{field} is not a finite number")


def too_large_a_number(field: str) -> Fault:
    return Fault("out_of_range", field, f"{field} has a number too large to read")


class Faults:
    """The first fault found in each row, and the row's tenant where that is known."""

    def __init__(self) -> None:
        self.by_row: dict[int, Fault] = {}
        self.tenants: dict[int, str] = {}

    def add(self, where: Array, fault: Fault) -> None:
        """Refuse the rows that a mask picks."""
        for row in where.nonzero()[0].tolist():
            self.by_row.setdefault(row, fault)

    @property
    def filtered(self) -> int:
        return sum(fault is FILTERED for fault in self.by_row.values())

    def kept(self, count: int) -> Array:
        """The indices of the rows that have no fault."""
        return np.delete(np.arange(count), list(self.by_row))

    def rejected(
        self,
        origin: Origin,
        offsets: Sequence[int] | Array,
        inputs: Callable[[list[int]], Sequence[bytes | None]],
    ) -> list[Rejected]:
        """A message for each refused row, in order. `inputs` gives those rows as they came."""
        rows = sorted(row for row, fault in self.by_row.items() if fault is not FILTERED)
        if not rows:
            return []
        found = zip(rows, map(self.by_row.__getitem__, rows), map(_shown, inputs(rows)), strict=True)
        return [
            Rejected(*origin, int(offsets[row]), self.tenants.get(row), reason, field, message, shown)
            for row, (reason, field, message), shown in found
        ]


def _shown(value: bytes | None) -> str | None:
    return None if value is None else value[:INPUT_SHOWN].decode(errors="replace")
