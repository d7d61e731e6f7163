"""The signals that the settings name: gathered into each row's `signals`, and checked for being of use."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from worker.numeric import Array
from worker.settings import EngineSettings, SettingsError
from worker.settings.engine import SignalKind
from worker.settings.input import InputSettings
from worker.wire import signals, times
from worker.wire.batch import Batch
from worker.wire.json_column import JsonColumn

Kinds = Mapping[str, SignalKind | None]
"""What each name holds. None where tenants differ about that, and the value is then left as it is."""
Signals = dict[str, Any] | None

SETTING: dict[SignalKind, str] = {
    "number": "features.signals",
    "key": "features.keys",
    "time": "features.times",
}
_FAR = 2**63
_YEARS_1_TO_9999 = np.array(["0001", "9999"], "M8[us]").view(np.int64)
_SAMPLED = 20_000
_N = ord("n")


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


def undeclared(settings: InputSettings, declared: EngineSettings) -> list[str]:
    """What to add for each signal that is mapped, and that no tenant uses."""
    kinds = kinds_of(declared)
    return [
        f"signals.{name} is mapped, but no setting uses it; add {name!r} to features.signals if it is a "
        "number, features.keys if an identifier or a category, or features.times if a moment. To show it "
        "in reviews only, name its place in input.carry instead"
        for name in mapped(settings)
        if name not in kinds
    ]


def require_declared(settings: InputSettings, declared: EngineSettings) -> None:
    if problems := undeclared(settings, declared):
        raise SettingsError(problems[0])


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


def not_of_kind(name: str, kind: SignalKind, example: object) -> str:
    """What to change when a signal holds something else than was declared."""
    wanted = "numbers" if kind == "number" else "RFC 3339 times or epoch numbers"
    return (
        f"signals.{name} has values like {str(example)[:64]!r}, where {SETTING[kind]} takes {wanted}; if it "
        f"is an identifier or a category, name it in features.keys instead, as in --set features.keys={name}"
    )


class Usage:
    """Whether each declared signal is of use, in any of the batches that it is shown.

    A tenant with no row in them asks for nothing.
    """

    def __init__(self, settings: EngineSettings | None) -> None:
        self._settings = settings
        self._faults: dict[tuple[str, SignalKind], str | None] = {}
        """None while a signal has no value, and empty once it is of use."""

    @property
    def absent(self) -> list[str]:
        """The names that no row has for a tenant that declares them."""
        return list(dict.fromkeys(name for (name, _), fault in self._faults.items() if fault is None))

    @property
    def unreadable(self) -> list[str]:
        """What to change for each signal that holds something else than was declared."""
        return list(filter(None, self._faults.values()))

    def note(self, batch: Batch) -> None:
        for key, rows in _declaring(batch, self._settings) if self._settings else ():
            if self._faults.setdefault(key, None) != "" and (values := _filled(batch, rows, key[0])):
                fault = _fault(*key, values)
                self._faults[key] = fault and (self._faults[key] or fault)


def _fault(name: str, kind: SignalKind, values: JsonColumn) -> str:
    if kind != "key" and np.isnan((signals.numbers if kind == "number" else signals.moments)(values)).all():
        return not_of_kind(name, kind, values.values()[0])
    if kind == "time" and _are_early_numbers(values):
        return (
            f"signals.{name} has numbers like {values.values()[0]}, which as epochs would be in the "
            "1970s; if they are meant, set input.epoch_unit, or else write them in RFC 3339"
        )
    return ""


def _are_early_numbers(values: JsonColumn) -> bool:
    return bool(times.in_1970s(times.from_epoch(signals.numbers(values), "auto")).mean() > 0.5)


def never_usable(messages: Batch, settings: EngineSettings) -> list[str]:
    """What to change for each declared signal that none of these messages has in a usable form."""
    usage = Usage(settings)
    usage.note(messages)
    return usage.unreadable + [
        f"{name!r} is declared, but no message has it in `signals` or as a field; pass "
        f"--map signals.{name}=PATH, or take the name out of the settings that declare it"
        for name in usage.absent
    ]


def _declaring(batch: Batch, settings: EngineSettings) -> Iterator[tuple[tuple[str, SignalKind], Array]]:
    """Each declaration, with the rows of the tenants that make it."""
    codes: dict[tuple[str, SignalKind], list[int]] = {}
    for code, tenant in enumerate(batch.tenants if len(batch) else ()):
        for declaration in (settings.of(tenant) if tenant in settings.tenants else settings).declared.items():
            codes.setdefault(declaration, []).append(code)
    for declaration, own in codes.items():
        yield declaration, np.flatnonzero(np.isin(batch.rows["tenant"], own))


def _filled(batch: Batch, rows: Array, name: str) -> JsonColumn:
    """Some of these rows' values, if any has one."""
    if "signals" not in batch.texts:
        return JsonColumn.of([])
    for picks in rows[:: len(rows) // _SAMPLED + 1].copy(), rows:
        values = signals.members(batch.texts["signals"], picks, (name,))
        if len(filled := np.flatnonzero(values.array[values.bounds[:-1]] != _N)):
            break
    return values.take(filled)
