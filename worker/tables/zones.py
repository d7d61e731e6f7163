"""Times that name their zone: 09:30 EST, 09:30 Europe/Berlin."""

from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import polars as pl

from worker.numeric import Array
from worker.settings.input import InputSettings
from worker.tables.columns import TableError
from worker.wire.times import from_local

_NAMED = (
    r"(?i)(\d:\d\d(?:[.,]\d+)?(?:\s?[ap]\.?m\.?)?(?:z|\s?(?:gmt)?[-+]\d\d:?\d\d)?)"
    r"\s*[\[(]?([a-z]{1,4}t|utc|msk|[a-z]+/[\w/+-]+)[\])]?( \d{4})?$"
)
# CST, IST and AST are left out: each is in wide use for more than one offset.
_HOURS = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "MDT",
        -5: "EST CDT",
        -4: "EDT",
        -3: "ADT BRT",
        0: "UTC GMT WET",
        1: "CET BST WEST WAT",
        2: "CEST EET SAST CAT",
        3: "EEST MSK EAT",
        8: "HKT SGT AWST",
        9: "JST KST",
        9.5: "ACST",
        10: "AEST",
        10.5: "ACDT",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
_REGIONS = {"ET": "US/Eastern", "CT": "US/Central", "MT": "US/Mountain", "PT": "US/Pacific"}
_SEASONS = datetime(2025, 1, 15), datetime(2025, 7, 15)


def split(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The times without their zones' names, and the names."""
    return text.str.replace(_NAMED, "${1}${3}"), text.str.extract(_NAMED, 2)


def placed(times: Array, local: Array, names: pl.Series, settings: InputSettings) -> Array:
    """With the `local` times, which were read as UTC, moved to the zone named or else to the settings'."""
    times = times.copy()
    for name in names.filter(local).unique(maintain_order=True):
        rows = local & names.eq_missing(name).to_numpy()
        times[rows] = from_local(times[rows], _zone(name, names.name, settings) if name else settings.zone())
    return times


def _zone(name: str, column: str, settings: InputSettings) -> tzinfo:
    own, short = settings.zone(), name.upper()
    offsets = {each: timedelta(hours=hours) for each, hours in _HOURS.items()}
    offsets |= {own.tzname(day) or "": own.utcoffset(day) or timedelta() for day in _SEASONS}
    if short in offsets:
        return timezone(offsets[short])
    try:
        return ZoneInfo(_REGIONS.get(short, name))
    except (KeyError, ValueError, OSError):
        raise TableError(
            f"{column} has times in {name}, which is not the name of one zone; name a place that uses it, as "
            "in --set input.timezone=America/Chicago, or put it in input.time_format as plain text"
        ) from None
