"""A decoder built for one mapping: it reads the mapped paths of JSON messages and skips the rest."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from worker.numeric import Array, inner
from worker.settings import SettingsError
from worker.settings.input import InputSettings
from worker.wire import times
from worker.wire.declared import Kinds, gather, mapped
from worker.wire.faults import (
    MESSAGE_BYTES,
    NESTING,
    TOMBSTONE,
    TOO_LARGE,
    Fault,
    Faults,
    not_finite,
    too_large_a_number,
)
from worker.wire.joined import field_of, fields_of, join
from worker.wire.json_column import JsonColumn, objects
from worker.wire.validation import OBJECTS, Coded, Draft

Path = tuple[str, ...]


class _Kind(NamedTuple):
    type: Any
    absent: Any
    wanted: str


_IDENTIFIER = _Kind(str | int | None, None, "a string or an integer")
_TIME = _Kind(str | float | None, None, "an RFC 3339 string or an epoch number")
_NUMBER = _Kind(float | None, None, "a number")
_OBJECT = _Kind(dict[str, Any] | None, None, "an object")
_ANYTHING = _Kind(Any, None, "JSON")
_KINDS = {
    "time": _TIME,
    "label_time": _TIME,
    "transaction_time": _TIME,
    "amount": _NUMBER,
    "debit": _NUMBER,
    "credit": _NUMBER,
    "weight": _NUMBER,
    "productive": _Kind(bool | int | str | None, (), "true, false or null"),  # null is an answer here
    "flagged": _Kind(bool | int | str | None, None, "true or false"),
    "label": _Kind(bool | int | float | str | None, None, "true or false"),
    **dict.fromkeys(OBJECTS, _OBJECT),
}

_MEMBER = "signals_member"
"""The field of a value that is read out of the `signals` object on its own."""

_TOO_DEEP = Fault("too_deep", None, f"the message is nested more than {NESTING} deep")
_NOT_UTF8 = Fault("not_utf8", None, "the message is not valid UTF-8")
_NOT_FINITE = re.compile(rb'"([^"\\]{1,64})"\s{0,8}:\s{0,8}-?$')
_ESCAPED = re.compile(r'["\\\x00-\x1f]')
_QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'"\\{}'
_SQUARE_TO_CURLY = 0x20


def path_of(place: str) -> Path:
    r"""The keys in a place. `\.` is a dot inside a key."""
    return tuple(key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", place))


class JsonDecoder:
    """Reads each field from its path. No message can make it raise."""

    def __init__(self, paths: Mapping[str, Path], settings: InputSettings, kinds: Kinds) -> None:
        paths = _apart(paths, settings)
        self._paths, self._settings, self._kinds = paths, settings, kinds
        self._parts = fields_of(paths)
        self._fields = {".".join(path): name for name, path in reversed(list(paths.items()))}
        self._slots: dict[Path, str] = {}
        root = self._struct(paths, 0)
        self._blank = root()
        self._decode = msgspec.json.Decoder(root, strict=not settings.quoted_numbers).decode
        # What it takes to tell whom a bad message concerns, and whether it concerns anyone.
        address = {
            name: path
            for name, path in paths.items()
            if field_of(name).partition(".")[0] in ("tenant", "filter")
        }
        self._decode_address = msgspec.json.Decoder(self._struct(address, 0)).decode
        self._mismatch = lru_cache(256)(self._explain_mismatch)

    def _struct(self, paths: Mapping[str, Path], depth: int) -> Any:
        """The type of the object at which these paths, equal up to `depth`, have arrived."""
        fields, keys = [], {}
        for prefix in dict.fromkeys(path[: depth + 1] for path in paths.values()):
            below = {name: path for name, path in paths.items() if path[: depth + 1] == prefix}
            kinds = {_kind(name) for name, path in below.items() if path == prefix}
            if len(kinds - {_ANYTHING}) > 1 or (kinds and len(set(below.values())) > 1):
                raise SettingsError(
                    f"bad setting: {' and '.join(below)} cannot share {'.'.join(prefix)!r}; move one"
                )
            slot = self._slots.setdefault(prefix, f"slot{len(self._slots)}")
            keys[slot] = prefix[-1]
            if kinds:
                kind = next(iter(kinds - {_ANYTHING}), _ANYTHING)
                fields.append((slot, kind.type, kind.absent))
            else:
                fields.append((slot, self._struct(below, depth + 1) | None, None))
        try:
            return msgspec.defstruct("Mapped", fields, rename=keys, gc=False)
        except ValueError as error:
            raise SettingsError(f"bad setting: cannot read the keys {list(keys.values())}: {error}") from None

    def read(self, values: Sequence[bytes | None]) -> Draft:
        draft = Draft(len(values))
        rows = self._rows(values, draft.faults)
        parts: dict[str, dict[str, list[Any]]] = {}
        signals: list[Any] = [None] * len(rows)
        for name, own in self._parts.items():
            column: list[Any] = (
                self._column(rows, name)
                if own == [name]
                else join(name, [self._column(rows, each) for each in own])
            )
            whole, _, part = name.partition(".")
            if part:
                parts.setdefault(whole, {})[part] = column
            elif name == "signals" and self._kinds:
                signals = column
            elif _kind(name) is _TIME:
                draft.numbers[name], draft.written_times[name] = self._times(column), column
            elif _kind(name) is _NUMBER:
                draft.numbers[name] = np.fromiter(column, float, len(column))
            elif name == "flagged" and column.count(None) == len(column):
                pass
            elif name in ("productive", "label", "flagged"):
                # Coded by their text, because True and 1 are one key to a dict.
                texts = Coded.of(JsonColumn.of(column).data.splitlines())
                draft.coded[name] = Coded(list(map(msgspec.json.decode, texts.values)), texts.codes)
            elif name in ("tenant", "currency", "source"):
                draft.coded[name] = Coded.of(column)
            elif column and (column[0] is not None or column.count(None) < len(column)):
                draft.texts[name] = JsonColumn.of(column)
        if members := parts.pop(_MEMBER, None):
            signals = [dict(zip(members, row, strict=True)) for row in zip(*members.values(), strict=True)]
        if self._kinds:
            draft.texts["signals"] = gather(signals, parts.pop("signals", {}), self._kinds, self._settings)
        for name, columns in parts.items():
            each = np.arange(len(rows))
            draft.texts[name] = objects({part: (JsonColumn.of(own), each) for part, own in columns.items()})
        return draft

    def _column(self, rows: list[Any], name: str) -> list[Any]:
        path = self._paths[name]
        column = map(attrgetter(self._slots[path[:1]]), rows)
        for depth in range(2, len(path) + 1):
            # The default stands in where an object on the way is null or absent.
            column = map(getattr, column, repeat(self._slots[path[:depth]]), repeat(_kind(name).absent))
        return list(column)

    def _times(self, column: list[Any]) -> Array:
        lines = JsonColumn.of(column)
        read = times.from_text(lines, self._settings.zone())
        unread = read == times.BAD_TIME
        if unread.any():
            if not self._settings.quoted_numbers:
                unread &= lines.initials != _QUOTE
            numbers = compress(column, unread.tolist())
            epochs = np.fromiter(map(_number, numbers) if self._settings.quoted_numbers else numbers, float)
            read[unread] = times.from_epoch(epochs, self._settings.epoch_unit, self._settings.epoch_origin)
        return read

    def _rows(self, values: Sequence[bytes | None], faults: Faults) -> list[Any]:
        """A struct a message, blank where it cannot be decoded."""
        messages = _screened(values, faults)
        rows: list[Any] = []
        decoded = map(self._decode, messages)
        while True:
            try:
                # What was decoded before an error stays in the list, and the map goes on after it.
                rows.extend(decoded)
                return rows
            except msgspec.ValidationError as error:
                fault = self._mismatch(str(error))
            except msgspec.DecodeError as error:
                fault = self._explain_syntax(str(error), messages[len(rows)])
            faults.by_row[len(rows)] = fault
            rows.append(self._address_alone(messages[len(rows)]) if fault.field else self._blank)

    def _address_alone(self, message: bytes) -> Any:
        """A blank row but for the tenant and the filter's fields."""
        try:
            return type(self._blank)(**msgspec.structs.asdict(self._decode_address(message)))
        except msgspec.DecodeError:
            return self._blank

    def _explain_mismatch(self, error: str) -> Fault:
        problem, _, at = error.partition(" - at `$.")
        if not at:
            return Fault("not_object", None, "the message is not a JSON object")
        place = at.removesuffix("`").split("[...]")[0]
        inside = (name for known, name in self._fields.items() if known.startswith(place + "."))
        part = self._fields.get(place) or next(inside, place)
        name = field_of(part)
        if "out of range" in problem:
            return too_large_a_number(name)
        wanted = _kind(part).wanted if place in self._fields else f"inside an object at {place}"
        found = problem.rpartition("got ")[2].strip("`")
        hint = (
            "; input.quoted_numbers reads numbers in quotes"
            if (wanted, found) == (_NUMBER.wanted, "str")
            else ""
        )
        return Fault("wrong_type", name, f"{name} must be {wanted}, not {found}{hint}")

    def _explain_syntax(self, error: str, message: bytes) -> Fault:
        if message.startswith(b"\0") and not self._settings.registry:
            return Fault(
                "not_json", None, "the message is not JSON; if it is Avro or Protobuf, set input.registry"
            )
        if "UTF-8" in error:
            return _NOT_UTF8
        if "surrogate" in error:
            return Fault("not_utf8", None, "the message has half of a surrogate pair")
        byte = error.rpartition("(byte ")[2][:-1]
        at = int(byte) if byte.isdigit() else 0
        if message.startswith((b"NaN", b"Infinity"), at) and (
            key := _NOT_FINITE.search(message, max(0, at - 96), at)
        ):
            last = key[1].decode(errors="replace")
            return not_finite(next((name for name, path in self._paths.items() if path[-1] == last), last))
        return Fault(
            "not_json", None, f"the message is not JSON: {error.removeprefix('JSON is malformed: ')}"
        )


def _apart(paths: Mapping[str, Path], settings: InputSettings) -> Mapping[str, Path]:
    """Without the places that are tried for a declared signal, where a mapped path goes through them.

    An object cannot be decoded both whole and by its parts. Nor can a key that JSON has to escape be a field.
    """
    passed = {path[:depth] for path in paths.values() for depth in range(1, len(path))}
    tried = {name: name.removeprefix("signals.") for name in paths if name.startswith("signals.")}
    tried = {name: part for name, part in tried.items() if part not in mapped(settings)}
    tried_in_vain = {name for name, part in tried.items() if paths[name] in passed or _ESCAPED.search(part)}
    kept = {name: path for name, path in paths.items() if name not in tried_in_vain}
    if mapped(settings) and kept.get("signals") in passed:
        whole = kept.pop("signals")
        kept |= {
            f"{_MEMBER}.{part}": (*whole, part) for part in tried.values() if (*whole, part) not in passed
        }
    return kept


@lru_cache(1024)
def _kind(name: str) -> _Kind:
    return _ANYTHING if "." in name else _KINDS.get(name, _IDENTIFIER)


def _number(value: str | float) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan


def _screened(values: Sequence[Any], faults: Faults) -> Sequence[bytes]:
    """The messages, with an empty object in place of each that is not to be decoded at all."""
    try:
        joined = b"".join(values)
    except TypeError:
        faults.add(np.array([value is None for value in values]), TOMBSTONE)
        values = [b"{}" if value is None else value for value in values]
        joined = b"".join(values)
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    deep = np.zeros(len(values), bool)
    _find_deep(np.frombuffer(joined, np.uint8), sizes, deep)
    large = sizes > MESSAGE_BYTES
    if not (large | deep).any():
        return values
    faults.add(large, TOO_LARGE)
    faults.add(deep, _TOO_DEEP)
    return [b"{}" if row in faults.by_row else value for row, value in enumerate(values)]


@inner
def _find_deep(data: Array, sizes: Array, deep: Array) -> None:
    """Mark the messages nested past the limit. `data` holds them end to end."""
    stop = 0
    for row, size in enumerate(sizes):
        message, stop = data[stop : stop + size], stop + size
        if size > MESSAGE_BYTES:
            continue
        # Counting brackets is vectorised, and clears nearly every message.
        opened = 0
        for at in range(len(message)):
            opened += message[at] | _SQUARE_TO_CURLY == _OPEN
        if opened <= NESTING:
            continue
        depth, quoted, escaped = 0, False, False
        for byte in message:
            if escaped:
                escaped = False
            elif quoted:
                escaped, quoted = byte == _BACKSLASH, byte != _QUOTE
            else:
                quoted = byte == _QUOTE
                depth += int(byte | _SQUARE_TO_CURLY == _OPEN) - int(byte | _SQUARE_TO_CURLY == _CLOSE)
                deep[row] |= depth > NESTING
