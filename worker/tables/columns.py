"""Which of a file's columns holds each field."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from worker.errors import OddsmithError
from worker.settings import EngineSettings
from worker.settings.input import InputSettings
from worker.wire.contract import places
from worker.wire.declared import Kinds, kinds_of, mapped

_REQUIRED = ("time", "account", "amount", "productive", "label", "label_time")
_SHARED_WITH_JUDGMENTS = ("tenant", "id", "time")
_CARRIED = ("account", "counterparty", "device", "category", "signals")
_LISTED = 40


class TableError(OddsmithError):
    """A file cannot be read, or can be read in more than one way."""


def spelling(column: str) -> str:
    """What two names must share to be the same column.

    >>> spelling("Card  Type"), spelling("card-type"), spelling("_id")
    ('card_type', 'card_type', '_id')
    """
    return re.sub(r"(?<=[^ _-])[ _-]+(?=[^ _-])", "_", _folded(column))


def _folded(column: str) -> str:
    return " ".join(_exact(column).split()).casefold()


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
        # A mapping made for transactions need not fit a file of judgments that has the contract's names.
        own = [name] if self.judgments and name in _SHARED_WITH_JUDGMENTS + _CARRIED else []
        return [self.places[name], *own]

    def count_among(self, columns: Iterable[str]) -> int:
        known = set(map(spelling, columns))
        return sum(not known.isdisjoint(map(spelling, self._names(name))) for name in self.places)

    def match(self, columns: Collection[str]) -> dict[str, str]:
        """The column of each field that has one. Raises if a field that must have one does not."""
        found = {}
        for name, place in self.places.items():
            closest_first = (
                [column for column in columns if form(column) == form(key)]
                for key in self._names(name)
                for form in (str, _exact, _folded, spelling)
            )
            candidates = next(filter(None, closest_first), [])
            if len(candidates) > 1:
                raise TableError(f"more than one column is named {place!r}; rename all but one")
            if candidates:
                found[name] = candidates[0]
        if absent := [name for name in self.places if name not in found and self._required(name)]:
            raise self.absence(absent, columns)
        return found

    def _required(self, name: str) -> bool:
        if name in ("tenant", "id"):
            return self.places[name] != name or (name == "id" and self.judgments)
        return name.startswith("filter.") or (name in _REQUIRED and not self.is_carried(name))

    def is_carried(self, name: str) -> bool:
        """Whether it is a transaction's field, which a judgment may repeat or leave out."""
        return self.judgments and name.partition(".")[0] in _CARRIED

    def absence(self, names: list[str], columns: Collection[str]) -> TableError:
        """The error for fields whose columns are not there."""
        columns = [column for column in dict.fromkeys(columns) if column]
        spelled = {spelling(column): column for column in columns}
        lacking, flags = [], []
        for name in names:
            place = self.places[name]
            close = difflib.get_close_matches(spelling(place), spelled, n=1, cutoff=0.7)
            lacking.append(repr(place) + (f" (did you mean {spelled[close[0]]!r}?)" if close else ""))
            flags.append(self._flag(name))
        listed = ", ".join(repr(column[:64]) for column in columns[:_LISTED])
        more = f" and {len(columns) - _LISTED} more" if len(columns) > _LISTED else ""
        declared = any(f"signals.{name}" in names for name in self.kinds)
        otherwise = ", or take the name out of the settings that declare it" if declared else ""
        return TableError(
            f"no column {' or '.join(lacking)}; pass {' '.join(flags)}{otherwise}. "
            f"The columns are {listed}{more}"
        )

    def _flag(self, name: str) -> str:
        if name.startswith("label"):
            return "--labels COLUMN" if name == "label" else "--label-time COLUMN"
        if name.startswith("filter."):
            return "--set input.filter.COLUMN=VALUE"
        if name.startswith("carry."):
            return "--set input.carry=COLUMN,COLUMN"
        return (
            f"--map {'judgment_' if self.judgments and name in _SHARED_WITH_JUDGMENTS else ''}{name}=COLUMN"
        )
