"""Running aggregates of accounts, counterparties, pairs and devices: arrays in, arrays out."""

from collections.abc import Iterable

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from worker.features.aggregates import EVENT, VERDICT
from worker.features.features import Features
from worker.features.inventory import AXES, Feature, inventory
from worker.numeric import Array

__all__ = ["AXES", "EVENT", "VERDICT", "Feature", "Features", "events", "inventory"]


def events(*, time: ArrayLike, amount: ArrayLike, **identifiers: Iterable[object]) -> Array:
    """EVENT records from plain columns, for using Features outside the engine.

    `time` is in epoch seconds. The identifiers are `account` and any of `counterparty`, `device`, `category`
    and `currency`, with None where absent.
    """
    records = np.zeros(np.size(time), EVENT)
    records["time"] = np.multiply(time, 1e6).round()
    records["latest"] = np.maximum.accumulate(records["time"])
    records["amount"] = amount
    for name, column in identifiers.items():
        records[name] = [0 if v is None else xxhash.xxh3_64_intdigest(f"{name}:{v}".encode()) for v in column]
    return records
