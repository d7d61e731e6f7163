"""Named signals out of a column of `signals` objects, without making a dictionary for each row."""

from functools import lru_cache

import numpy as np

from worker.numeric import Array, inner, kernel
from worker.numeric.machine import move
from worker.wire import times
from worker.wire.json_column import JsonColumn

_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE, _NEWLINE = b'"\\,{}\n'
_SQUARE_TO_CURLY = 0x20
_NULL = np.frombuffer(b"null", np.uint8)


def members(objects: JsonColumn, rows: Array, names: tuple[str, ...]) -> JsonColumn:
    """Each row's value of each name, row by row. An absent, empty or nested value is null.

    >>> members(JsonColumn.of([{"a": 1, "b": "x"}, None, {"b": [2]}]), np.arange(3), ("b", "a")).values()
    ['x', 1, None, None, None, None]
    """
    spelled = _spelled(names)
    data, bounds = _members(objects.array, objects.bounds, rows, spelled.array, spelled.bounds)
    return JsonColumn(data.tobytes(), bounds)


def numbers(values: JsonColumn) -> Array:
    """NaN for null and for text. True is 1."""
    found, bare = np.full(len(values), np.nan), np.flatnonzero(values.array[values.bounds[:-1]] != _QUOTE)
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
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while data[at] != _QUOTE:
                at += 1 + (data[at] == _BACKSLASH)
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
            while start + same < stop and data[start + same] == names[bounds[place] + same]:
                same += 1
            if start + same == stop:
                return place
    return -1


@kernel
def _members(
    data: Array, bounds: Array, rows: Array, names: Array, name_bounds: Array
) -> tuple[Array, Array]:
    count = len(name_bounds) - 1
    spans, room = np.zeros((len(rows) * count, 2), np.int64), 0
    for i, row in enumerate(rows):
        at = bounds[row] + 1
        while data[at] == _QUOTE:
            colon = _end(data, at)
            stop, place, first = (
                _end(data, colon + 1),
                _which(data, at, colon, names, name_bounds),
                data[colon + 1],
            )
            if (
                place >= 0
                and first | _SQUARE_TO_CURLY != _OPEN
                and not (first == _QUOTE and stop == colon + 3)
            ):
                spans[i * count + place, 0], spans[i * count + place, 1] = colon + 1, stop - colon - 1
                room += stop - colon
            at = stop + 1
    lines, ends = np.empty(room + 5 * len(spans), np.uint8), np.zeros(len(spans) + 1, np.int64)
    for line in range(len(spans)):
        size = spans[line, 1] or len(_NULL)
        if spans[line, 1]:
            move(lines, ends[line], data, spans[line, 0], size)
        else:
            lines[ends[line] : ends[line] + size] = _NULL
        lines[ends[line] + size], ends[line + 1] = _NEWLINE, ends[line] + size + 1
    return lines[: ends[-1]], ends
