"""Brings what an earlier release stored up to today's formats, a version at a time.

A migration works on plain values and arrays, and spells out the old format itself, so that it never changes.
An added field, feature or setting needs none.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from worker.numeric.records import describe

Stored = dict[str, Any]


def log_entry(version: int, entry: Stored) -> Stored:
    return _migrated(entry, version, {1: _entry_from_1})


def _migrated(stored: Stored, version: int, steps: dict[int, Callable[[Stored], Stored]]) -> Stored:
    while version in steps:
        stored, version = steps[version](stored), version + 1
    return stored


def _layout(text: str) -> np.dtype[np.void]:
    """A record of fields written like `<u8: key account; <f4: score`."""
    groups = (group.split(":") for group in text.split(";"))
    return np.dtype([(name, kind.strip()) for kind, names in groups for name in names.split()])


_TRANSACTION_1 = _layout("<u4: tenant origin; <i8: offset time; <f8: amount")
_JUDGMENT_1 = _layout("<u4: tenant origin; <i8: offset time; <f4: weight; u1: label; ?: outcome")


def _entry_from_1(entry: Stored) -> Stored:
    match entry.get("type"):
        case "Batch":
            return entry | {"layout": describe(_JUDGMENT_1 if entry["judgments"] else _TRANSACTION_1)}
        case "Tick":
            return {name.replace("_heard", "_watermark"): value for name, value in entry.items()}
        case "Refit":  # no engine applies another's refits, so its inputs need no names
            return entry | {"inputs": ()}
    return entry
