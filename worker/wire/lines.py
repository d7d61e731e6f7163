"""Many JSON values in one buffer, a line each: a column of a batch, or a run of messages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import orjson

from worker.numeric import Array, inner

_encode_lines = msgspec.json.Encoder().encode_lines
_NUMPY = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_NEWLINE = ord("\n")


@dataclass(frozen=True, slots=True)
class Lines:
    """Line `i` is `data[bounds[i]:bounds[i + 1]]`, its newline included.

    >>> Lines.of(["a", None, 7]).take(np.array([2, 0])).values()
    [7, 'a']
    """

    data: bytes
    bounds: Array

    @classmethod
    def split(cls, data: bytes) -> Self:
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == _NEWLINE)
        return cls(data, np.concatenate(([0], ends + 1)))

    @classmethod
    def of(cls, values: Iterable[Any]) -> Self:
        return cls.split(_encode_lines(values))

    @classmethod
    def of_array(cls, values: Array) -> Self:
        """Numbers, booleans or datetimes. NaN becomes null."""
        listed = orjson.dumps(np.ascontiguousarray(values), option=_NUMPY)
        return cls.split(listed[1:-1].replace(b",", b"\n") + b"\n" if len(values) else b"")

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, np.uint8)

    def values(self) -> list[Any]:
        return list(map(orjson.loads, self.data.splitlines()))

    def take(self, rows: Array) -> "Lines":
        return _weave([b""], [(self, rows)], b"\n")


Column = tuple[Lines, Array]
"""Some values, and for each row the index of its own."""


def objects(columns: dict[str, Column]) -> Lines:
    """One JSON object a row, with a field for each column."""
    names = [b"%c%s:" % (b",{"[i == 0], orjson.dumps(name)) for i, name in enumerate(columns)]
    return _weave(names, list(columns.values()), b"}\n")


def _weave(leads: Sequence[bytes], columns: Sequence[Column], end: bytes) -> Lines:
    """For each row: each column's lead and value, then `end`."""
    count = len(columns[0][1])
    sizes = np.full(count, sum(map(len, leads)) + len(end))
    for lines, rows in columns:
        sizes += lines.bounds[1:][rows] - lines.bounds[:-1][rows] - 1
    bounds = np.concatenate(([0], np.cumsum(sizes)))
    woven, cursors = np.empty(bounds[-1], np.uint8), bounds[:-1].copy()
    for lead, (lines, rows) in zip(leads, columns, strict=True):
        _append(
            woven, cursors, np.frombuffer(lead, np.uint8), lines.array, lines.bounds, rows.astype(np.int64)
        )
    for place, byte in enumerate(end):
        woven[cursors + place] = byte
    return Lines(woven.tobytes(), bounds)


@inner
def _append(woven: Array, cursors: Array, lead: Array, data: Array, bounds: Array, rows: Array) -> None:
    """Write `lead` and line `rows[i]` of `data`, less its newline, at `cursors[i]`, and move that on."""
    for i, row in enumerate(rows):
        at, start = np.uint64(cursors[i]), np.uint64(bounds[row])
        for byte in range(np.uint64(len(lead))):
            woven[at + byte] = lead[byte]
        at += np.uint64(len(lead))
        size = np.uint64(bounds[row + 1] - bounds[row] - 1)
        for byte in range(size):
            woven[at + byte] = data[start + byte]
        cursors[i] = at + size
