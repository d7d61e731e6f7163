"""Whether the signals that are mapped and declared are of use, and what to change if not."""

from collections.abc import Iterator

import numpy as np

from worker.numeric import Array
from worker.settings import EngineSettings, SettingsError
from worker.settings.engine import SignalKind
from worker.settings.input import InputSettings
from worker.wire import signals, times
from worker.wire.batch import Batch
from worker.wire.declared import kinds_of, mapped
from worker.wire.json_column import JsonColumn

SETTING: dict[SignalKind, str] = {
    "number": "features.signals",
    "key": "features.keys",
    "time": "features.times",
}
_SAMPLED = 20_000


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
        if len(filled := np.flatnonzero(values.filled)):
            break
    return values.take(filled)
