"""Times as they are written, to microseconds since 1970."""

from datetime import UTC, date, datetime, timedelta, tzinfo

import numpy as np

from worker.numeric import Array, inner
from worker.settings.duration import DAY, MINUTE
from worker.settings.input import EpochUnit
from worker.wire.json_column import JsonColumn

NO_TIME = -(2**63)
BAD_TIME = NO_TIME + 1
"""Something was written, but not a time."""
EARLY_NUMBER = NO_TIME + 2
"""A number that would be a date in the 1970s, and so is more likely a step or a date without its dashes."""
END_OF_1970S = 3652 * DAY

_1970 = datetime(1970, 1, 1)
_LOCAL_SPAN = np.array(["0002", "9999"], "M8[us]").view(np.int64)
_MICROSECONDS = {"d": 864e8, "h": 36e8, "min": 6e7, "s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_UNIT_STEPS = np.array([1e11, 1e14, 1e17])
_UNIT_SCALES = np.array([_MICROSECONDS[unit] for unit in ("s", "ms", "us", "ns")])
_FAR = 2.0**62

_QUOTE, _DASH, _PLUS, _COLON, _POINT, _SPACE, _ZERO, _T, _Z, _N = b'"-+:. 0tzn'
_LOWER = 0x20


def from_epoch(numbers: Array, unit: EpochUnit, origin: date | None = None) -> Array:
    """With `auto`, each number is in the unit that puts it between 1973 and 5138, or else in seconds.

    >>> from_epoch(np.array([1.7e9, 1.7e12, np.nan]), "auto").tolist() == [17 * 10**14] * 2 + [BAD_TIME]
    True
    """
    auto = unit == "auto"
    scale = _UNIT_SCALES[_UNIT_STEPS.searchsorted(numbers, "right")] if auto else _MICROSECONDS[unit]
    finite = np.isfinite(numbers)
    scaled = np.where(finite, numbers, 0).clip(-_FAR / scale, _FAR / scale) * scale
    start = (origin - _1970.date()).days * DAY if origin else 0
    return np.where(finite, np.rint(scaled).astype(np.int64) + start, BAD_TIME)


def from_text(lines: JsonColumn, zone: tzinfo = UTC) -> Array:
    """RFC 3339 strings. The offset (that of `zone`), the seconds or the whole time of day may be left out.

    >>> from_text(JsonColumn.of(["1970-01-01T01:00:01.5+01:00", None])).tolist() == [1_500_000, NO_TIME]
    True
    """
    times = np.empty(len(lines), np.int64)
    _read_all(lines.array, lines.bounds, times)
    if zone is not UTC:
        local = lack_offsets(lines)
        times[local] = from_local(times[local], zone)
    return times


def lack_offsets(lines: JsonColumn) -> Array:
    """Which RFC 3339 strings end in neither Z nor an offset."""
    data, date_end, quote = lines.array, lines.bounds[:-1] + 11, lines.bounds[1:] - 2
    has = data[quote - 1] | _LOWER == _Z
    for size in (3, 5, 6):
        sign = data[(quote - size).clip(0)]
        has |= (quote - size > date_end) & ((sign == _PLUS) | (sign == _DASH))
    lacking: Array = ~has
    return lacking


def from_local(clocks: Array, zone: tzinfo) -> Array:
    """When the zone's clocks showed these. One that a change repeats or skips has the offset before it."""
    if zone is UTC:
        return clocks
    real = (clocks >= _LOCAL_SPAN[0]) & (clocks < _LOCAL_SPAN[1])
    minutes, each = np.unique(clocks[real] // MINUTE, return_inverse=True)
    offsets = [zone.utcoffset(_1970 + timedelta(minutes=minute)) for minute in minutes.tolist()]
    times = clocks.copy()
    times[real] -= np.array(offsets, "m8[us]").view(np.int64)[each]
    return times


def in_1970s(times: Array) -> Array:
    early: Array = (times >= 0) & (times < END_OF_1970S)
    return early


@inner
def _read_all(data: Array, bounds: Array, times: Array) -> None:
    for row in range(len(times)):
        start, stop = bounds[row], bounds[row + 1] - 1
        if data[start] == _QUOTE:
            times[row] = _read(data, start + 1, stop - 1) if stop - start > 2 else NO_TIME
        else:
            times[row] = NO_TIME if data[start] == _N else BAD_TIME


@inner
def _pair(data: Array, at: int, stop: int) -> int:
    """The two digits at `at`, or a number too large for any part of a time."""
    if at + 2 > stop:
        return 10_000
    tens, ones = int(data[at]) - _ZERO, int(data[at + 1]) - _ZERO
    return 10 * tens + ones if 0 <= tens <= 9 and 0 <= ones <= 9 else 10_000


@inner
def _month_start(year: int, month: int) -> int:
    """Days from 1970 to the first of the month. Years are counted from March, so a leap day comes last."""
    year -= month < 3
    days_in_year = (153 * ((month + 9) % 12) + 2) // 5
    return 365 * year + year // 4 - year // 100 + year // 400 + days_in_year - 719_468


@inner
def _read(data: Array, at: int, stop: int) -> int:
    """The time in `data[at:stop]`. `data[stop]` is the closing quote, which ends every scan."""
    if stop - at < 10 or data[at + 4] != _DASH or data[at + 7] != _DASH:
        return BAD_TIME
    year = 100 * _pair(data, at, stop) + _pair(data, at + 2, stop)
    month, day = _pair(data, at + 5, stop), _pair(data, at + 8, stop)
    if year > 9999 or not 1 <= month <= 12 or day < 1:
        return BAD_TIME
    days = _month_start(year, month) + day - 1
    if day > 28 and days >= _month_start(year + month // 12, month % 12 + 1):
        return BAD_TIME
    at += 10
    if at == stop:
        return days * 86_400_000_000

    hour, minute, second, fraction = _pair(data, at + 1, stop), _pair(data, at + 4, stop), 0, 0
    if hour > 23 or minute > 59 or data[at + 3] != _COLON or (data[at] | _LOWER != _T and data[at] != _SPACE):
        return BAD_TIME
    at += 6
    if data[at] == _COLON:
        second = _pair(data, at + 1, stop)
        if second > 60:
            return BAD_TIME
        at += 3
        if data[at] == _POINT and _ZERO <= data[at + 1] <= _ZERO + 9:
            at, place = at + 1, 100_000
            while _ZERO <= data[at] <= _ZERO + 9:
                fraction += place * (int(data[at]) - _ZERO)
                at, place = at + 1, place // 10

    if data[at] == _PLUS or data[at] == _DASH:
        hours = _pair(data, at + 1, stop)
        minutes = _pair(data, stop - 2, stop) if stop - at > 3 else 0
        shaped = stop - at == 3 or stop - at == 5 or (stop - at == 6 and data[at + 3] == _COLON)
        if not shaped or hours > 23 or minutes > 59:
            return BAD_TIME
        minute += (60 * hours + minutes) * (1 if data[at] == _DASH else -1)
    elif at + (data[at] | _LOWER == _Z) != stop:
        return BAD_TIME
    return (((days * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000 + fraction
