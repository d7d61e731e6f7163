"""Many JSON values in one buffer, a line each: a column of a batch, or a run of messages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, Self

import msgspec
import numpy as np
import orjson
from numpy import uint64 as u64

from worker.numeric import Array, inner, kernel
from worker.numeric.machine import move

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_lines = msgspec.json.Decoder().decode_lines
_NUMPY = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_NEWLINE, _COMMA, _N = b"\n,n"


@dataclass(frozen=True, slots=True)
class JsonColumn:
    """Line `i` is `data[bounds[i]:bounds[i + 1]]`, its newline included.

    >>> JsonColumn.of(["a", None, 7]).take(np.array([2, 0])).values()
    [7, 'a']
    """

    data: bytes
    bounds: Array

    @classmethod
    def split(cls, data: bytes) -> Self:
        return cls(data, _bounds(np.frombuffer(data, np.uint8)))

    @classmethod
    def of(cls, values: Iterable[Any]) -> Self:
        return cls.split(_encode_lines(values))

    @classmethod
    def of_array(cls, values: Array) -> Self:
        """Numbers, booleans or datetimes. NaN becomes null."""
        listed = orjson.dumps(np.ascontiguousarray(values), option=_NUMPY)
        data, bounds = _unlist(np.frombuffer(listed, np.uint8), len(values))
        return cls(data.tobytes(), bounds)

    @classmethod
    def concat(cls, columns: Sequence["JsonColumn"]) -> Self:
        starts = accumulate((len(each.data) for each in columns), initial=0)
        bounds = [each.bounds[1:] + start for each, start in zip(columns, starts, strict=False)]
        return cls(b"".join([each.data for each in columns]), np.concatenate([[0], *bounds]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, np.uint8)

    @property
    def initials(self) -> Array:
        """Each value's first byte, which tells its type."""
        return self.array.take(self.bounds[:-1])

    @property
    def filled(self) -> Array:
        """Which values are not null."""
        return np.asarray(self.initials != _N)

    def values(self) -> list[Any]:
        """Integers keep all their digits, which orjson would not do."""
        return _decode_lines(self.data)

    def between(self, start: int, stop: int) -> "JsonColumn":
        bounds = self.bounds[start : stop + 1]
        return JsonColumn(self.data[bounds[0] : bounds[-1]], bounds - bounds[0])

    def take(self, rows: Array) -> "JsonColumn":
        starts = self.bounds[:-1][rows]
        bounds = np.zeros(len(starts) + 1, np.int64)
        np.cumsum(self.bounds[1:][rows] - starts, out=bounds[1:])
        data = np.empty(bounds[-1], np.uint8)
        _gather(self.array, starts, bounds, data)
        return JsonColumn(data.tobytes(), bounds)


Column = tuple[JsonColumn, Array]
"""Some values, and for each row the index of its own."""


def objects(columns: dict[str, Column]) -> JsonColumn:
    """One JSON object a row, with a field for each column."""
    glue, joints = _glue(tuple(columns))
    values, rows = zip(*columns.values(), strict=True)
    pool = np.frombuffer(b"".join([glue, *[lines.data for lines in values]]), np.uint8)
    bounds, picks = np.concatenate([lines.bounds for lines in values]), np.array(rows, np.int64)
    starts = np.empty((len(values), 2), np.int64)
    ends = np.zeros(picks.shape[1] + 1, np.int64)
    if not _measure(bounds, np.array(list(map(len, values))), picks, len(glue), starts, ends):
        raise IndexError("a column names a line that is not there")
    woven = np.empty(ends[-1], np.uint8)
    _weave(pool, joints, bounds, starts, picks, woven)
    return JsonColumn(woven.tobytes(), ends)


@lru_cache(256)
def _glue(names: tuple[str, ...]) -> tuple[bytes, Array]:
    """What goes before each value and after the last, end to end, and the bounds of those pieces."""
    pieces = [*(b"%c%s:" % (b",{"[i == 0], orjson.dumps(name)) for i, name in enumerate(names)), b"}\n"]
    return b"".join(pieces), np.cumsum([0, *map(len, pieces)])


@kernel
def _bounds(data: Array) -> Array:
    lines = 0
    for at in range(len(data)):
        lines += data[at] == _NEWLINE
    bounds, line = np.zeros(lines + 2, np.int64), np.uint64(1)
    for at in range(len(data)):  # with no branch, as lines are short and their lengths hard to guess
        bounds[line] = at + 1
        line += np.uint64(data[at] == _NEWLINE)
    return bounds[:-1]


@kernel
def _unlist(listed: Array, count: int) -> tuple[Array, Array]:
    """The lines, and their bounds, of a JSON array of `count` values with no comma inside any."""
    data = np.empty(len(listed) - 1 if count else 0, np.uint8)
    for at in range(len(data)):
        data[at] = _NEWLINE if listed[at + 1] == _COMMA else listed[at + 1]
    data[len(data) - 1 :] = _NEWLINE
    return data, _bounds(data)


@inner
def _gather(source: Array, starts: Array, bounds: Array, data: Array) -> None:
    for row, start in enumerate(starts):
        move(data, bounds[row], source, start, bounds[row + 1] - bounds[row])


@inner
def _measure(bounds: Array, counts: Array, picks: Array, glue: int, starts: Array, ends: Array) -> bool:
    """Set where each column `starts` in `bounds` and in the pool, and where each object `ends`."""
    first, base = 0, glue
    for column, count in enumerate(counts):
        starts[column, 0], starts[column, 1], own = first, base, bounds[first : first + count + 1]
        for row, pick in enumerate(picks[column]):
            if not 0 <= pick < count:
                return False
            ends[row + 1] += own[u64(pick + 1)] - own[u64(pick)] - 1
        first, base = first + count + 1, base + own[count]
    for row in range(len(ends) - 1):
        ends[row + 1] += ends[row] + glue
    return True


@inner
def _weave(pool: Array, joints: Array, bounds: Array, starts: Array, picks: Array, woven: Array) -> None:
    columns, at = len(picks), 0
    for row in range(picks.shape[1]):
        for column in range(columns + 1):
            move(woven, at, pool, joints[column], joints[column + 1] - joints[column])
            at += joints[column + 1] - joints[column]
            if column < columns:
                line = u64(starts[column, 0] + picks[column, row])
                size = bounds[line + u64(1)] - bounds[line] - 1
                move(woven, at, pool, starts[column, 1] + bounds[line], size)
                at += size
