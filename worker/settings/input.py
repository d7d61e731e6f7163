"""How users' own messages and files map onto the contract's fields."""

import re
from collections.abc import Sequence
from datetime import UTC, date, tzinfo
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, field

from worker.settings.section import Section, flatten

Place = Annotated[str, Meta(min_length=1)]
"""A file's column, or a path through a message such as `payer.card.id`."""
Places = Place | Annotated[tuple[Place, ...], Meta(min_length=1, max_length=8)]
"""Several are joined into one value."""
EpochUnit = Literal["auto", "d", "h", "min", "s", "ms", "us", "ns"]


class FieldSettings(Section, frozen=True):
    """Where each field is. One that is not set is under its own name."""

    tenant: Places | None = None
    id: Places | None = None
    time: Places | None = None
    account: Places | None = None
    amount: Place | None = None
    debit: Place | None = None
    """With `credit`, in place of `amount`: money paid out, and money paid in."""
    credit: Place | None = None
    currency: Place | None = None
    counterparty: Places | None = None
    device: Places | None = None
    category: Places | None = None
    flagged: Place | None = None
    signals: Place | dict[str, Place] | None = None
    """One object of signals, or the place of each."""
    productive: Place | None = None
    weight: Place | None = None
    source: Place | None = None
    transaction_time: Places | None = None
    judgment_tenant: Places | None = None
    """This and the next two, if not set, are where a transaction has them."""
    judgment_id: Places | None = None
    judgment_time: Places | None = None

    def __post_init__(self) -> None:
        if self.amount and (self.debit or self.credit):
            raise ValueError("map either amount, or debit and credit")


class InputSettings(Section, frozen=True):
    tenant: Annotated[str, Meta(min_length=1)] | None = None
    account: Annotated[str, Meta(min_length=1)] | None = None
    fields: FieldSettings = FieldSettings()
    registry: str | None = None
    filter: dict[str, Any] = field(default_factory=dict)
    judgment_filter: dict[str, Any] = field(default_factory=dict)
    carry: Annotated[tuple[Place, ...], Meta(max_length=64)] = ()
    minor_units: bool = False
    decimals: dict[str, Annotated[int, Meta(ge=0, le=18)]] = field(default_factory=dict)
    quoted_numbers: bool = False
    epoch_unit: EpochUnit = "auto"
    epoch_origin: date | None = None
    timezone: str | None = None
    true_words: tuple[str, ...] = ()
    false_words: tuple[str, ...] = ()

    # For files alone.
    separator: Annotated[str, Meta(pattern=r"^([\t -~]|tab)$")] | None = None
    encoding: str = "utf-8"
    decimal_mark: Literal["auto", "point", "comma"] = "auto"
    date_order: Literal["auto", "dmy", "mdy"] = "auto"
    time_format: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if both := set(map(str.casefold, self.true_words)) & set(map(str.casefold, self.false_words)):
            raise ValueError(f"{min(both)!r} is in both true_words and false_words")
        if self.epoch_origin and self.epoch_unit == "auto":
            raise ValueError("epoch_origin needs epoch_unit")
        try:
            self.zone()
        except (KeyError, ValueError, OSError):
            raise ValueError(f"timezone {self.timezone!r} is not a name such as Europe/London") from None
        if self.registry and not re.fullmatch(r"https?://[^\s@?#]+", self.registry):
            raise ValueError(
                "registry must be a URL like https://HOST:PORT; a login goes in registry.username"
            )
        if not all((*self.allowed(False).values(), *self.allowed(True).values())):
            raise ValueError("a filter needs at least one value for each of its places")

    def zone(self) -> tzinfo:
        """Of times that are written with no offset."""
        return ZoneInfo(self.timezone) if self.timezone else UTC

    def allowed(self, judgments: bool) -> dict[str, set[str]]:
        """The values to keep, for each place that a filter names.

        >>> InputSettings(filter={"payload": {"op": "c"}, "live": [True]}).allowed(judgments=False)
        {'payload.op': {'c'}, 'live': {'true'}}
        """
        given = flatten(self.judgment_filter if judgments else self.filter)
        return {place: set(map(as_word, _listed(values))) - {""} for place, values in given.items()}


def _listed(values: object) -> Sequence[object]:
    return (
        values.split(",")
        if isinstance(values, str)
        else values
        if isinstance(values, list | tuple)
        else [values]
    )


def as_word(value: object) -> str:
    """One spelling for a filter's value, whether it came as text, a number or a boolean."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip().casefold()
