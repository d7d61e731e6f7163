"""A field that is read from several places. Its parts are named like `account+1` and `account+2`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

TIMES = ("time", "label_time", "transaction_time")

_MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?$")
_CLOCK = re.compile(r"\d\d?:\d\d")


def parts_of(name: str, places: Sequence[str]) -> dict[str, str]:
    if len(places) == 1:
        return {name: places[0]}
    return {f"{name}+{number}": place for number, place in enumerate(places, 1)}


def field_of(name: str) -> str:
    """The field that this is a part of, or else the name itself."""
    return name if "." in name else name.partition("+")[0]


def fields_of(names: Iterable[str]) -> dict[str, list[str]]:
    """Each field with the names of its parts, or with its own name alone."""
    fields: dict[str, list[str]] = {}
    for name in names:
        fields.setdefault(field_of(name), []).append(name)
    return fields


def join(name: str, columns: Sequence[Sequence[Any]]) -> list[str | None]:
    r"""One text a row, or None where every part is empty.

    >>> join("account", [[10, 1, "1/0", None], ["A1", "0A1", "A1", None]])
    ['10/A1', '1/0A1', '1\\/0/A1', None]
    >>> join("time", [[2026], [3], [1], [9], [5]]), join("time", [["09:30"], ["2026-03-01"]])
    (['2026-03-01 09:05'], ['2026-03-01 09:30'])
    """
    one = _time if name in TIMES else _identifier
    texts = (["" if value is None else str(value) for value in column] for column in columns)
    return [one(parts) if any(parts) else None for parts in zip(*texts, strict=True)]


def _identifier(parts: Sequence[str]) -> str:
    return "/".join([part.replace("\\", "\\\\").replace("/", "\\/") for part in parts])


def _time(parts: Sequence[str]) -> str:
    """A date, or its three parts, and then a clock or its parts."""
    if _CLOCK.match(parts[0]):
        parts = [*parts[1:], parts[0]]
    parts = [part.zfill(2) if part.isdigit() else part for part in parts]
    if len(parts) >= 3 and all(part.isalnum() and len(part) <= 9 for part in parts[:3]) and len(parts[0]) < 5:
        date, clock = "-".join(parts[:3]), parts[3:]
    else:
        # Workbooks and warehouses keep a date as its midnight.
        date, clock = _MIDNIGHT.sub("", parts[0]), parts[1:]
    if not all(clock):
        return " ".join(parts).strip() + " ?"  # unreadable, where the date alone would pass for midnight
    return f"{date} {(':' if all(map(str.isdigit, clock)) else ' ').join(clock)}".rstrip()
