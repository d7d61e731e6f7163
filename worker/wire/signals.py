"""Named signals out of a column of `signals` objects, without making a dictionary for each row."""

from functools import lru_cache

import numpy as np
from numpy import uint64 as u64

from worker.numeric import Array, inner
from worker.numeric.machine import move
from worker.wire import times
from worker.wire.json_column import JsonColumn

_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE, _NEWLINE, _N = b'"\\,{}\nn'
_SQUARE_TO_CURLY = 0x20
_NULL = np.frombuffer(b"null", np.uint8)


def members(objects: JsonColumn, rows: Array, names: tuple[str, ...]) -> JsonColumn:
    """Each row's value of each name, row by row. An absent, empty or nested value is null.

    >>> members(JsonColumn.of([{"a": 1, "b": "x"}, None, {"b": [2]}]), np.arange(3), ("b", "a")).values()
    ['x', 1, None, None, None, None]
    """
    spans = locate(objects, rows, names).reshape(-1, 2)
    bounds = np.zeros(len(spans) + 1, np.int64)
    np.cumsum(np.where(spans[:, 1], spans[:, 1], len(_NULL)) + 1, out=bounds[1:])
    lines = np.empty(bounds[-1], np.uint8)
    _copy(objects.array, spans, bounds, lines)
    return JsonColumn(lines.tobytes(), bounds)


def locate(objects: JsonColumn, rows: Array, names: tuple[str, ...]) -> Array:
    """(rows, names, 2): where each value starts in the column's data, and its size, or 0 for null."""
    spelled, spans = _spelled(names), np.zeros((len(rows), len(names), 2), np.int64)
    _locate(objects.array, objects.bounds, rows, spelled.array, spelled.bounds, spans)
    return spans


def numbers(values: JsonColumn) -> Array:
    """NaN for null and for text. True is 1."""
    found, bare = np.full(len(values), np.nan), np.flatnonzero(values.initials != _QUOTE)
    found[bare] = np.array((values if len(bare) == len(values) else values.take(bare)).values(), np.float64)
    return found


def moments(values: JsonColumn) -> Array:
    """Microseconds since 1970, from RFC 3339 or epoch numbers. NaN for anything else."""
    read = times.from_text(values)
    if len(unread := np.flatnonzero(read == times.BAD_TIME)):
        read[unread] = times.from_epoch(numbers(values.take(unread)), "auto")
    return np.where(read > max(times.BAD_TIME, times.NO_TIME), read, np.nan)


@lru_cache(1024)
def _spelled(names: tuple[str, ...]) -> JsonColumn:
    return JsonColumn.of(names)


@inner
def _end(data: Array, at: int) -> int:
    """Where the string or other value that starts here stops. The JSON is valid, and has no spaces."""
    depth = 0
    while True:
        byte = data[u64(at)]
        if byte == _QUOTE:
            at += 1
            while data[u64(at)] != _QUOTE:
                # A branch, so that the next byte's place need not wait for this.
                if data[u64(at)] == _BACKSLASH:
                    at += 1
                at += 1
            if depth == 0:
                return at + 1
        elif byte | _SQUARE_TO_CURLY == _OPEN:
            depth += 1
        elif depth == 0 and (byte == _COMMA or byte == _CLOSE):  # noqa: SIM109
            return at
        elif byte | _SQUARE_TO_CURLY == _CLOSE:
            depth -= 1
        at += 1


@inner
def _which(data: Array, start: int, stop: int, names: Array, bounds: Array) -> int:
    for place in range(len(bounds) - 1):
        if bounds[place + 1] - bounds[place] - 1 == stop - start:
            same = 0
            while start + same < stop and data[u64(start + same)] == names[u64(bounds[place] + same)]:
                same += 1
            if start + same == stop:
                return place
    return -1


@inner
def _locate(data: Array, bounds: Array, rows: Array, names: Array, name_bounds: Array, spans: Array) -> None:
    """Set the start and size in `spans`, (rows, names, 2), of each value that is there."""
    for i, row in enumerate(rows):
        at = bounds[row] + 1
        while data[at] == _QUOTE:
            colon = _end(data, at)
            place, start = _which(data, at, colon, names, name_bounds), colon + 1
            stop = _end(data, start)
            empty = data[start] == _QUOTE and stop == start + 2
            if place >= 0 and data[start] | _SQUARE_TO_CURLY != _OPEN and data[start] != _N and not empty:
                spans[i, place, 0], spans[i, place, 1] = start, stop - start
            at = stop + 1


@inner
def _copy(data: Array, spans: Array, bounds: Array, lines: Array) -> None:
    for line in range(len(spans)):
        if spans[line, 1]:
            move(lines, bounds[line], data, spans[line, 0], spans[line, 1])
        else:
            for byte in range(len(_NULL)):
                lines[bounds[line] + byte] = _NULL[byte]
        lines[bounds[line + 1] - 1] = _NEWLINE
