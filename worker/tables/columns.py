"""Which of a file's columns holds each field."""

import difflib
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from worker.errors import MappingError
from worker.settings import EngineSettings
from worker.settings.input import InputSettings
from worker.tables.likely import columns_for
from worker.wire.contract import places
from worker.wire.declared import Kinds, kinds_of, mapped
from worker.wire.joined import field_of, fields_of

_REQUIRED = ("time", "account", "amount", "debit", "credit", "productive", "label", "label_time")
_SHARED_WITH_JUDGMENTS = ("tenant", "id", "time")
_CARRIED = ("account", "counterparty", "device", "category", "signals")
_LISTED = 40


class TableError(MappingError):
    """A file cannot be read, or can be read in more than one way."""


def spelling(column: str) -> str:
    """What two names must share to be the same column.

    >>> spelling("Card  Type"), spelling("card-type"), spelling("_id")
    ('card_type', 'card_type', '_id')
    """
    return re.sub(r"(?<=[^ _-])[ _-]+(?=[^ _-])", "_", _folded(column))


def _folded(column: str) -> str:
    return " ".join(_exact(column).split()).casefold()


def _unnumbered(column: str) -> str:
    return spelling(re.sub(r"#\d+$", "", column))


def _exact(column: str) -> str:
    return column.replace("\\.", ".")


@dataclass(frozen=True)
class Wanted:
    """The fields to read, each with the place that the settings give it."""

    places: Mapping[str, str]
    judgments: bool
    kinds: Kinds
    unmapped: Collection[str]
    """The declared signals that are looked for under their own names."""

    @classmethod
    def of(
        cls, settings: InputSettings, declared: EngineSettings | None, judgments: bool, **extra: str | None
    ) -> "Wanted":
        kinds = kinds_of(declared)
        where = places(settings, judgments, kinds) | {name: at for name, at in extra.items() if at}
        return cls(
            where, judgments, kinds, [f"signals.{name}" for name in kinds if name not in mapped(settings)]
        )

    def _names(self, name: str) -> list[str]:
        return [self.places[name], *self._own_name(field_of(name))]

    def _own_name(self, name: str) -> list[str]:
        # A mapping made for transactions need not fit a file of judgments that has the contract's names.
        return [name] if self.judgments and name in _SHARED_WITH_JUDGMENTS + _CARRIED else []

    def count_among(self, columns: Iterable[str]) -> int:
        known = set(map(spelling, columns))
        return sum(not known.isdisjoint(map(spelling, self._names(name))) for name in self.places)

    def is_among(self, columns: Iterable[str]) -> bool:
        """Whether every field that must have a column is named."""
        known = set(map(spelling, columns))
        required = filter(self._required, self.places)
        return all(not known.isdisjoint(map(spelling, self._names(name))) for name in required)

    def match(self, columns: Collection[str]) -> dict[str, str]:
        """The column of each field, or part of one. Raises if a field that must have one does not."""
        found: dict[str, str] = {}
        absent: list[str] = []
        for field, parts in fields_of(self.places).items():
            own = {part: at for part in parts if (at := self._column(part, [self.places[part]], columns))}
            if len(own) == len(parts):
                found |= own
            elif whole := self._column(field, self._own_name(field), columns):
                found[field] = whole
            elif self._required(parts[0]) or (own and not self.is_carried(field)):
                absent += [part for part in parts if part not in own]
        if absent:
            raise self.absence(absent, columns, found)
        return found

    def _column(self, name: str, keys: list[str], columns: Collection[str]) -> str | None:
        for key in keys:
            closest_first = [
                *(
                    [at for at in columns if form(at) == form(key)]
                    for form in (str, _exact, _folded, spelling)
                ),
                [at for at in columns if _unnumbered(at) == spelling(key)],
            ]
            candidates = next(filter(None, closest_first), [])
            if len(candidates) > 1:
                flags = " or ".join(shlex.join(self._arguments(name, [at])) for at in candidates)
                raise TableError(f"more than one column is named {key!r}; choose with {flags}")
            if candidates:
                return candidates[0]
        return None

    def _required(self, name: str) -> bool:
        if (field := field_of(name)) in ("tenant", "id"):
            return self.places[name] != name or (name == "id" and self.judgments)
        return name.startswith("filter.") or (field in _REQUIRED and not self.is_carried(name))

    def is_carried(self, name: str) -> bool:
        """Whether it is a transaction's field, which a judgment may repeat or leave out."""
        return self.judgments and field_of(name).partition(".")[0] in _CARRIED

    def absence(
        self, names: list[str], columns: Collection[str], found: Mapping[str, str] | None = None
    ) -> TableError:
        """The error for fields whose columns are not there."""
        columns = [column for column in dict.fromkeys(columns) if column]
        spelled = {spelling(column): column for column in columns}
        lacking, flags, meant = [], [], dict(self.places)
        for name in names:
            place = self.places[name]
            close = difflib.get_close_matches(spelling(place), spelled, n=1, cutoff=0.7)
            lacking.append(repr(place) + (f" (did you mean {spelled[close[0]]!r}?)" if close else ""))
            flags.append(" ".join(self._arguments(name, ["COLUMN"])))
            meant[name] = spelled[close[0]] if close else ""
        listed = ", ".join(repr(column[:64]) for column in columns[:_LISTED])
        more = f" and {len(columns) - _LISTED} more" if len(columns) > _LISTED else ""
        declared = any(f"signals.{name}" in names for name in self.kinds)
        otherwise = ", or take the name out of the settings that declare it" if declared else ""
        return TableError(
            f"no column {' or '.join(lacking)}; pass {' '.join(flags)}{otherwise}. "
            f"The columns are {listed}{more}",
            self._likely(names, meant, spelled, found or {}),
        )

    def _likely(
        self, absent: list[str], meant: Mapping[str, str], spelled: dict[str, str], found: Mapping[str, str]
    ) -> dict[str, list[str]] | None:
        """`meant` has each place, with the nearest column's name for one that is absent."""
        likely, parts = {}, fields_of(self.places)
        free = {name: at for name, at in spelled.items() if at not in found.values()}
        for field in fields_of(absent):
            nearest = [meant[part] for part in parts[field]]
            by_name = columns_for(field, free)
            mistyped = self.places.get(field) != field
            guess = {field: nearest} if all(nearest) and (mistyped or not by_name) else by_name
            if guess and not field.startswith(("carry.", "filter.")):
                likely[field] = [word for name, at in guess.items() for word in self._arguments(name, at)]
            elif field == "account" and not mistyped:
                likely[field] = ["--set", "input.account=mine"]  # a statement is of one account
            else:
                return None
        # A column named Time, beside one for the date, holds only the clock.
        both = columns_for("time", spelled).get("time", [])
        if self.places.get("time") == "time" and len(both) > 1 and found.get("time") in both:
            likely["time"] = self._arguments("time", both)
        return likely

    def _arguments(self, name: str, columns: list[str]) -> list[str]:
        name = field_of(name)
        if name.startswith("label"):
            return ["--labels" if name == "label" else "--label-time", columns[0]]
        if name.startswith("filter."):
            return ["--set", f"input.filter.{columns[0]}=VALUE"]
        if name.startswith("carry."):
            return ["--set", f"input.carry={columns[0]}"]
        name = f"judgment_{name}" if self.judgments and name in _SHARED_WITH_JUDGMENTS else name
        return [word for column in columns for word in ("--map", f"{name}={column}")]
