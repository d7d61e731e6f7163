"""The signals that the settings name, gathered into each row's `signals`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from worker.numeric import Array
from worker.settings import EngineSettings
from worker.settings.engine import SignalKind
from worker.settings.input import InputSettings
from worker.wire import times
from worker.wire.json_column import JsonColumn

Kinds = Mapping[str, SignalKind | None]
"""What each name holds. None where tenants differ about that, and the value is then left as it is."""
Signals = dict[str, Any] | None

_FAR = 2**63
_YEARS_1_TO_9999 = np.array(["0001", "9999"], "M8[us]").view(np.int64)


def kinds_of(settings: EngineSettings | None) -> Kinds:
    """The names that any tenant declares."""
    kinds: dict[str, SignalKind | None] = {}
    for own in [settings, *map(settings.of, settings.tenants)] if settings else []:
        kinds |= {
            name: kind if kinds.get(name, kind) == kind else None for name, kind in own.declared.items()
        }
    return kinds


def mapped(settings: InputSettings) -> Mapping[str, str]:
    """The signals that have a place of their own."""
    return settings.fields.signals if isinstance(settings.fields.signals, dict) else {}


def gather(
    objects: Sequence[Signals], parts: Mapping[str, Sequence[Any]], kinds: Kinds, settings: InputSettings
) -> JsonColumn:
    """Each row's object, with its values from `parts`. The object's own value holds unless a name is mapped.

    >>> parts, kinds = {"a": [1.0, 2.0]}, {"a": "key"}
    >>> gather([{"a": True}, None], parts, kinds, InputSettings()).values()
    [{'a': True}, {'a': 2.0}]
    """
    rows, converted = list(objects), settings.epoch_unit != "auto" or settings.timezone
    for name in dict.fromkeys([*parts, *kinds]):
        values, kind = parts.get(name), kinds.get(name)
        if name not in mapped(settings):
            beside = values is not None and values.count(None) < len(values)
            if not (beside or (kind == "time" and converted)):
                continue
            own = [row.get(name) if row else None for row in rows]
            values = [_either(*both) for both in zip(own, values, strict=True)] if values else own
        values = values or [None] * len(rows)
        if kind == "time" and converted:
            values = _moments(values, settings)
        for at, (row, value) in enumerate(zip(rows, values, strict=True)):
            if row is not None and (value is not None or name in row):
                row[name] = value
            elif value is not None:
                rows[at] = {name: value}
    return JsonColumn.of(rows)


def _either(own: Any, beside: Any) -> Any:
    return beside if own is None and not isinstance(beside, dict | list) else own


def _moments(values: Sequence[Any], settings: InputSettings) -> list[Any]:
    """As RFC 3339 in UTC, since only the reader knows an epoch's unit and a clock's zone."""
    epochs = [value if type(value) in (int, float) and abs(value) < _FAR else np.nan for value in values]
    counted = times.from_epoch(np.array(epochs, float), settings.epoch_unit, settings.epoch_origin)
    written = times.from_text(JsonColumn.of(values), settings.zone())
    read = rfc3339(np.where(counted == times.BAD_TIME, written, counted)).values()
    return [moment or value for moment, value in zip(read, values, strict=True)]


def rfc3339(microseconds: Array) -> JsonColumn:
    """Null for what is no time, or one that four digits cannot give the year of."""
    known = (microseconds >= _YEARS_1_TO_9999[0]) & (microseconds < _YEARS_1_TO_9999[1])
    lines = JsonColumn.split(b"null\n" + JsonColumn.of_array(microseconds[known].astype("M8[us]")).data)
    return lines.take(np.cumsum(known) * known)
