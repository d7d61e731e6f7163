"""Times as people and spreadsheets write them. Each spelling is rewritten as RFC 3339 and read as that."""

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY
from worker.settings.input import InputSettings
from worker.tables.columns import TableError
from worker.tables.text import lines_of
from worker.wire.times import BAD_TIME, NO_TIME, from_epoch, from_text

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_MONTH = r"(?<month>[a-z]{3})[a-z]*\.?"
_DAY = r"(?<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:t|,? +(?:at +)?)(?<hour>\d\d?):(?<minute>\d\d)(?<second>:\d\d(?:[.,]\d+)?)?"
    r" *(?:(?<half>[ap])\.?m\.?)? *(?:z|utc|gmt)?(?<offset>[-+]\d\d(?::?\d\d)?)?)?"
)
_SPELLINGS = (
    r"(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    rf"{_DAY}[- /]{_MONTH},?[- /]{_YEAR}",
    rf"{_MONTH} {_DAY},? {_YEAR}",
)
_DAY_OR_MONTH_FIRST = rf"(?<day>\d\d?)[-/.] ?(?<month>\d\d?)[-/.] ?{_YEAR}"
_COMPACT = r"^((?:19|20|21)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:T?([0-2]\d)([0-5]\d)([0-5]\d)Z?)?$"

_FAR = 2**62
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_DAYS = (32_874, 73_051)
"""1990 to 2100, as a spreadsheet counts days."""


def read(column: pl.Series, settings: InputSettings) -> Array:
    """Microseconds, NO_TIME or BAD_TIME. Raises if the column is in doubt, or none of it can be read."""
    if column.dtype in (pl.Datetime, pl.Date):
        return _microseconds(column)
    text = column.cast(pl.String)
    if settings.time_format == "spreadsheet":
        days = text.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        # A spreadsheet's fraction of a day is good to the millisecond at best.
        times = from_epoch(np.rint((days - _SPREADSHEET_1970) * (DAY / 1000)), "ms")
    elif settings.time_format:
        times = _microseconds(text.str.to_datetime(settings.time_format, time_unit="us", strict=False))
        times = np.where(times == NO_TIME, BAD_TIME, times)
    else:
        times = from_text(lines_of(text))
        for reader in _compact, _epochs, _spelled:
            if (unread := times == BAD_TIME).any():
                times[unread] = reader(text.filter(unread), settings)
    times[text.is_null().to_numpy()] = NO_TIME
    if (times == BAD_TIME).any() and (times <= BAD_TIME).all():
        raise TableError(
            f"{column.name} has times like {text.drop_nulls()[0][:64]!r}, which cannot be read; "
            "give their strftime pattern, as in --set 'input.time_format=%d/%m/%Y %H:%M'"
        )
    return times


def _microseconds(column: pl.Series) -> Array:
    # A time too far off for microseconds would wrap round, perhaps to a likely one.
    far = column.dt.epoch("ms").abs() > _FAR // 1000
    return column.dt.epoch("us").set(far.fill_null(False), _FAR).fill_null(NO_TIME).to_numpy()


def _compact(text: pl.Series, settings: InputSettings) -> Array:
    """20260301 and 20260301093000, if most of the column is like that and no epoch unit is set."""
    compact, numeric = text.str.contains(_COMPACT).sum(), text.str.contains(r"^\d+$").sum()
    if settings.epoch_unit != "auto" or 2 * compact <= numeric:
        return np.full(len(text), BAD_TIME)
    return from_text(
        lines_of(text.str.replace(_COMPACT, "${1}-${2}-${3}T${4}:${5}:${6}").str.strip_suffix("T::"))
    )


def _epochs(text: pl.Series, settings: InputSettings) -> Array:
    numbers = text.cast(pl.Float64, strict=False)
    days = numbers.drop_nulls().is_between(*_SPREADSHEET_DAYS)
    if settings.epoch_unit == "auto" and len(days) and days.all():
        raise TableError(
            f"{text.name} has numbers like {numbers.drop_nulls()[0]:g}; if they are a spreadsheet's days "
            "pass --set input.time_format=spreadsheet, and if seconds --set input.epoch_unit=s"
        )
    return from_epoch(numbers.to_numpy(), settings.epoch_unit)


def _spelled(text: pl.Series, settings: InputSettings) -> Array:
    lower = text.str.to_lowercase().str.replace_all(r"\s", " ")

    def parts(date: str) -> pl.DataFrame:
        return lower.str.extract_groups(f"^{_WEEKDAY}{date}{_CLOCK}$").struct.unnest()

    doubtful = parts(_DAY_OR_MONTH_FIRST)
    if _month_is_first(doubtful, text, settings):
        doubtful = doubtful.rename({"day": "month", "month": "day"})
    written = [_rfc3339(found) for found in (doubtful, *map(parts, _SPELLINGS))]
    return from_text(lines_of(pl.select(pl.coalesce(*written, pl.lit("?"))).to_series()))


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
    return months_first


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
        pl.col("offset").fill_null(""),
    )
    return parts.select(written).to_series()
