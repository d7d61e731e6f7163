"""Times as people and spreadsheets write them. Each spelling is rewritten as RFC 3339 and read as that."""

import re
from typing import Any

import msgspec
import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY
from worker.settings.input import InputSettings
from worker.tables import zones
from worker.tables.choices import chosen
from worker.tables.columns import TableError
from worker.tables.text import lines_of
from worker.wire.times import (
    BAD_TIME,
    EARLY_NUMBER,
    END_OF_1970S,
    NO_TIME,
    from_epoch,
    from_local,
    from_text,
    in_1970s,
    lack_offsets,
)

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_MONTH = r"(?<month>[a-z]{3})[a-z]*\.?"
_DAY = r"(?<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:t|,? +(?:at +)?)(?<hour>\d\d?):(?<minute>\d\d)(?<second>:\d\d(?:[.,]\d+)?)?"
    r" *(?:(?<half>[ap])\.?m\.?)? *(?<utc>z|utc|gmt)?(?<offset>[-+]\d\d(?::?\d\d)?)?)?"
)
_SPELLINGS = (
    r"(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    r"(?<year>(?:19|20|21)\d\d)(?<month>\d\d)(?<day>\d\d)",
    rf"(?<year>\d{{4}})[- /]{_MONTH}[- /]{_DAY}",
    rf"{_DAY}[- /]{_MONTH},?[- /]{_YEAR}",
    rf"{_MONTH} {_DAY},? {_YEAR}",
)
_DAY_OR_MONTH_FIRST = rf"(?<day>\d\d?)[-/.] ?(?<month>\d\d?)[-/.] ?{_YEAR}"
_COMPACT = r"^((?:19|20|21)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T _-]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z)?)?(?:\.0)?$"

_FAR = 2**62
_YEAR_2200 = 84_006 * DAY
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_DAYS = (32_874, 73_051)
"""1990 to 2100, as a spreadsheet counts days."""


def read(column: pl.Series, settings: InputSettings) -> Array:
    """Microseconds, NO_TIME, BAD_TIME or EARLY_NUMBER. Raises if the column is in doubt, or unreadable."""
    if column.dtype in (pl.Datetime, pl.Date):
        times = _microseconds(column)
        return times if _has_zone(column) else from_local(times, settings.zone())
    text = column.cast(pl.String)
    if settings.time_format == "spreadsheet":
        days = text.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        # A spreadsheet's fraction of a day is good to the millisecond at best.
        times = from_local(
            from_epoch(np.rint((days - _SPREADSHEET_1970) * (DAY / 1000)), "ms"), settings.zone()
        )
    elif settings.time_format:
        times = _patterned(text, settings.time_format, settings)
    else:
        times = from_text(lines_of(text), settings.zone())
        for reader in _compact, _epochs, _spelled:
            if (unread := times == BAD_TIME).any():
                times[unread] = reader(text.filter(unread), settings)
    times[text.is_null().to_numpy()] = NO_TIME
    if (times == BAD_TIME).any() and (times <= BAD_TIME).all():
        raise TableError(
            f"{column.name} has times like {text.drop_nulls()[0][:64]!r}, which cannot be read; "
            "give their strftime pattern, as in --set 'input.time_format=%d/%m/%Y %H:%M', or join a "
            f"date's column to a clock's with --map {text.name}=DATE --map {text.name}=CLOCK"
        )
    return times


def read_other(column: pl.Series, settings: InputSettings) -> Array:
    """`input.time_format` is for `time`, and a sign-up or a dispute is often written another way."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    try:
        times = read(column, settings)
    except TableError:
        if settings.time_format is None:
            raise
        times = read(column, settings := msgspec.structs.replace(settings, time_format=None))
    if column.count():
        chosen(column.name, "pattern", settings.time_format)
    return times


def read_again(name: str, written: list[Any], times: Array, settings: InputSettings) -> Array:
    """The `times` of a JSON file, with its numbers read as a table's are where they are unlikely epochs."""
    unlikely = (times > BAD_TIME) & ((times < END_OF_1970S) | (times >= _YEAR_2200))
    if not (settings.time_format or (settings.epoch_unit == "auto" and unlikely.any())):
        return times
    rows = np.array([value is not None and "-" not in str(value) for value in written]) & (times > BAD_TIME)
    if settings.time_format:
        rows |= times == BAD_TIME
    text = pl.Series(name, [str(written[row]).removesuffix(".0") for row in np.flatnonzero(rows)], pl.String)
    try:
        times[rows] = read_other(text, settings)
    except TableError:
        if 2 * rows.sum() > len(rows):
            raise
        times[rows & in_1970s(times)] = EARLY_NUMBER  # strays among good times are only bad rows
    return times


def with_colons(clock: pl.Series) -> pl.Series:
    """A column of hours, of HHMM or of HHMMSS, by its longest cell, as numbers lose leading zeros."""
    bare = clock.count() and clock.str.contains(r"^\d{1,6}$").all()
    pairs = (max(map(len, clock.drop_nulls().unique())) + 1) // 2 if bare else 0
    if not chosen(clock.name, "clock", pairs):
        return clock
    full = clock.str.zfill(2 * pairs) + ("00" if pairs == 1 else "")
    return full.str.replace_all(r"\d\d", "${0}:").str.strip_suffix(":")


def _has_zone(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone is not None


def _patterned(text: pl.Series, pattern: str, settings: InputSettings) -> Array:
    names = text.clear(len(text))
    if "%Z" in pattern:  # polars would skip the name
        (text, names), pattern = zones.split(text), re.sub(r"\s*[\[(]?%Z[\])]?", "", pattern)
    if ",%f" in pattern:
        text = text.str.replace(r"(:\d\d),(\d)", "${1}.${2}")
    # To polars, a bare %f counts nanoseconds.
    read = text.str.to_datetime(re.sub(r"[.,]%f", "%.f", pattern), time_unit="us", strict=False)
    local = not (_has_zone(read) or pattern.endswith(("Z", "UTC", "GMT", "%s")))
    times = zones.placed(_microseconds(read), read.is_not_null().to_numpy() & local, names, settings)
    return np.where(times == NO_TIME, BAD_TIME, times)


def _microseconds(column: pl.Series) -> Array:
    # A time too far off for microseconds would wrap round, perhaps to a likely one.
    far = column.dt.epoch("ms").abs() > _FAR // 1000
    return column.dt.epoch("us").set(far.fill_null(False), _FAR).fill_null(NO_TIME).to_numpy()


def _compact(text: pl.Series, settings: InputSettings) -> Array:
    """20260301, 202603010930 and 20260301093000, if most of the column is so and no epoch unit is set."""
    compact, numeric = text.str.contains(_COMPACT).sum(), text.str.contains(r"^\d+(\.0)?$").sum()
    if settings.epoch_unit != "auto" or not (compact or numeric):
        return np.full(len(text), BAD_TIME)
    if not chosen(text.name, "compact dates", 2 * compact > numeric):
        return np.full(len(text), BAD_TIME)
    written = text.str.replace(_COMPACT, "${1}-${2}-${3}T${4}:${5}:${6}${7}")
    return from_text(lines_of(written.str.replace(r"T::$|:(Z?)$", "${1}")), settings.zone())


def _epochs(text: pl.Series, settings: InputSettings) -> Array:
    numbers = text.cast(pl.Float64, strict=False)
    days = numbers.drop_nulls().is_between(*_SPREADSHEET_DAYS)
    if settings.epoch_unit == "auto" and len(days) and days.all():
        raise TableError(
            f"{text.name} has numbers like {numbers.drop_nulls()[0]:g}; if they are a spreadsheet's days "
            "pass --set input.time_format=spreadsheet, and if seconds --set input.epoch_unit=s"
        )
    times = from_epoch(numbers.to_numpy(), settings.epoch_unit, settings.epoch_origin)
    if settings.epoch_unit != "auto":
        return times
    early = in_1970s(times)
    if 2 * early.sum() > numbers.count():
        raise TableError(_what_else(text.name, text.filter(early)[0]))
    return np.where(early, EARLY_NUMBER, times)


def _what_else(name: str, number: str) -> str:
    dates = (
        "dates, give their pattern, as in --set input.time_format=%y%m%d or %d%m%Y; if they are "
        if len(number) >= 5
        else ""
    )
    return (
        f"{name} has numbers like {number[:64]}, which as epochs would be in the 1970s. If they are {dates}"
        "steps, pass --set input.epoch_unit=d for days, --set input.epoch_unit=h for hours or --set "
        "input.epoch_unit=s for seconds, with the day of step 0, as in --set input.epoch_origin=2026-01-01"
    )


def _spelled(text: pl.Series, settings: InputSettings) -> Array:
    bare, names = zones.split(text)
    lower = bare.str.to_lowercase().str.replace_all(r"\s", " ")

    def parts(date: str) -> pl.DataFrame:
        return lower.str.extract_groups(f"^{_WEEKDAY}{date}{_CLOCK}$").struct.unnest()

    doubtful = parts(_DAY_OR_MONTH_FIRST)
    if _month_is_first(doubtful, text, settings):
        doubtful = doubtful.rename({"day": "month", "month": "day"})
    written = [_rfc3339(found) for found in (doubtful, *map(parts, _SPELLINGS))]
    lines = lines_of(pl.select(pl.coalesce(*written, pl.lit("?"))).to_series())
    times = from_text(lines)
    return zones.placed(times, lack_offsets(lines) & (times != BAD_TIME), names, settings)


def _month_is_first(parts: pl.DataFrame, text: pl.Series, settings: InputSettings) -> bool:
    if settings.date_order != "auto":
        return settings.date_order == "mdy"
    first, second = (parts[name].cast(pl.Int32, strict=False) for name in ("day", "month"))
    days_first, months_first = ((first > 12) & (second <= 12)).any(), ((second > 12) & (first <= 12)).any()
    # 24-03-01 may also begin with its year.
    doubtful = text.str.contains(r"^\d\d-\d\d-\d\d\b")
    if days_first == months_first:
        doubtful |= (first != second) & (first <= 12) & (second <= 12) | (days_first & (second > 12))
    if doubtful.any():
        raise TableError(
            f"{text.name} has {text.filter(doubtful)[0]!r}, and the column does not show whether the day or "
            "the month comes first; pass --set input.date_order=dmy or mdy, or input.time_format"
        )
    return chosen(text.name, "date order", months_first)


def _rfc3339(parts: pl.DataFrame) -> pl.Series:
    hour, half = pl.col("hour").cast(pl.Int32, strict=False).fill_null(0), pl.col("half")
    hour = pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    year = pl.col("year")
    century = pl.when(year.str.len_chars() == 4).then(pl.lit("")).when(year >= "70").then(pl.lit("19"))
    written = pl.format(
        "{}{}-{}-{}T{}:{}{}{}",
        century.otherwise(pl.lit("20")),
        year,
        pl.col("month").replace(_MONTHS, [str(number) for number in range(1, 13)]).str.zfill(2),
        pl.col("day").str.zfill(2),
        hour.cast(pl.String).str.zfill(2),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("").str.replace(",", "."),
        pl.coalesce("offset", pl.col("utc").str.replace(".+", "Z"), pl.lit("")),
    )
    return parts.select(written).to_series()
