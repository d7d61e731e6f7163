"""Running aggregates of accounts, counterparties, pairs and keys: arrays in, arrays out."""

from collections.abc import Iterable

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from worker.features.aggregates import EVENT, PARTIES, PARTY_FIELDS, VERDICT
from worker.features.feature import AXES, Feature
from worker.features.features import Features
from worker.features.layout import inventory
from worker.numeric import Array, arguments

__all__ = [
    "AXES",
    "EVENT",
    "PARTIES",
    "PARTY_FIELDS",
    "VERDICT",
    "Feature",
    "Features",
    "events",
    "inventory",
    "key_hashes",
]

_IDENTIFIERS = ("account", "counterparty", "device", "category", "currency")
_MOST_SECONDS = 1e11
"""The aggregates count minutes in 32 bits. A recent time in milliseconds is past this too."""
_MOST_AMOUNT = 1e15
_ROLE = np.uint64(0x9E3779B97F4A7C15)


def events(*, time: ArrayLike, amount: ArrayLike, **identifiers: Iterable[object]) -> Array:
    """EVENT records from plain columns, for using Features outside the engine.

    `time` is in epoch seconds. The identifiers are `account` and any of `counterparty`, `device`, `category`
    and `currency`, with None or NaN where absent.
    """
    if "account" not in identifiers or not identifiers.keys() <= set(_IDENTIFIERS):
        raise ValueError(f"the identifiers are account and any of {', '.join(_IDENTIFIERS[1:])}")
    seconds, amounts = arguments.column(time, "times"), arguments.numbers(amount, "amounts")
    if not (np.abs(seconds) <= _MOST_SECONDS).all():
        raise ValueError("times must be in epoch seconds, and cannot be NaN")
    if not (np.abs(amounts) <= _MOST_AMOUNT).all():
        raise ValueError(f"amounts must be within {_MOST_AMOUNT:g} of 0, and cannot be NaN")
    records = np.zeros(len(seconds), EVENT)
    records["time"] = (seconds * 1e6).round()
    records["latest"] = np.maximum.accumulate(records["time"])
    records["amount"] = arguments.column(amounts, "amounts", len(records)) if amounts.ndim else amounts
    for name, column in identifiers.items():
        records[name] = _hashed(name, column, len(records))
    # One mask turns either role's hash into the other's.
    records["account_as_counterparty"] = records["account"] ^ _ROLE
    records["counterparty_as_account"] = records["counterparty"]
    records["counterparty"] ^= _ROLE * (records["counterparty"] > 0)
    return records


def key_hashes(rows: int, /, **keys: Iterable[object]) -> Array:
    """The `keys` that `Features.observe` takes, from plain columns in their declared order."""
    return np.array([_hashed(f"keys.{name}", column, rows) for name, column in keys.items()], np.uint64).T


def _hashed(name: str, column: Iterable[object], rows: int) -> list[int]:
    hashes, space = [], "account" if name == "counterparty" else name
    if not isinstance(column, str | bytes) and np.iterable(column):
        for value in column:
            # One gap makes a column of integers into floats, which must name the same parties.
            if isinstance(value, float | np.floating):
                value = None if np.isnan(value) else int(value) if float(value).is_integer() else value
            hashes.append(0 if value is None else xxhash.xxh3_64_intdigest(f"{space}:{value}".encode()))
    if len(hashes) != rows:
        raise ValueError(f"{name} must be a column with a value for each of {rows} rows")
    return hashes
