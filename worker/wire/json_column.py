"""Many JSON values in one buffer, a line each: a column of a batch, or a run of messages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import orjson

from worker.numeric import Array, inner, kernel
from worker.numeric.machine import move

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_lines = msgspec.json.Decoder().decode_lines
_NUMPY = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_NEWLINE, _COMMA = b"\n,"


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

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, np.uint8)

    def values(self) -> list[Any]:
        """Integers keep all their digits, which orjson would not do."""
        return _decode_lines(self.data)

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
    names = [b"%c%s:" % (b",{"[i == 0], orjson.dumps(name)) for i, name in enumerate(columns)]
    return _weave([*names, b"}\n"], list(columns.values()))


def _weave(glue: Sequence[bytes], columns: Sequence[Column]) -> JsonColumn:
    """For each row, its values between the pieces of `glue`."""
    count = len(columns[0][1])
    pool = b"".join([*glue, *(lines.data for lines, _ in columns)])
    spans, base = np.empty((len(columns), count, 2), np.int64), sum(map(len, glue))
    sizes = np.full(count + 1, base)
    for (lines, rows), own in zip(columns, spans, strict=True):
        if not _locate(lines.bounds, np.ascontiguousarray(rows, np.int64), base, own, sizes):
            raise IndexError("a column names a line that is not there")
        base += len(lines.data)
    sizes[0] = 0
    bounds = np.cumsum(sizes)
    woven = np.empty(bounds[-1], np.uint8)
    _copy(np.frombuffer(pool, np.uint8), np.cumsum([0, *map(len, glue)]), spans, woven)
    return JsonColumn(woven.tobytes(), bounds)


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
def _locate(bounds: Array, rows: Array, base: int, spans: Array, sizes: Array) -> bool:
    """Fill `spans` with the start and size in the pool of each row's line, and add those to `sizes[1:]`."""
    for i in range(len(spans)):
        if i >= len(rows) or not 0 <= rows[i] < len(bounds) - 1:
            return False
        spans[i, 0], spans[i, 1] = base + bounds[rows[i]], bounds[rows[i] + 1] - bounds[rows[i]] - 1
        sizes[i + 1] += spans[i, 1]
    return True


@inner
def _copy(pool: Array, glue: Array, spans: Array, woven: Array) -> None:
    columns, at = len(spans), 0
    for row in range(spans.shape[1]):
        for column in range(columns + 1):
            move(woven, at, pool, glue[column], glue[column + 1] - glue[column])
            at += glue[column + 1] - glue[column]
            if column < columns:
                move(woven, at, pool, spans[column, row, 0], spans[column, row, 1])
                at += spans[column, row, 1]
