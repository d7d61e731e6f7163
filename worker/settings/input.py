"""How users' own messages and files map onto the contract's fields."""

from typing import Annotated, Literal

from msgspec import Meta, field

from worker.settings.section import Section

Place = Annotated[str, Meta(min_length=1)]
"""A file's column, or a path through a message such as `payer.card.id`."""
EpochUnit = Literal["auto", "s", "ms", "us", "ns"]


class FieldSettings(Section, frozen=True):
    """Where each field is. One that is not set is under its own name."""

    tenant: Place | None = None
    id: Place | None = None
    time: Place | None = None
    account: Place | None = None
    amount: Place | None = None
    currency: Place | None = None
    counterparty: Place | None = None
    device: Place | None = None
    category: Place | None = None
    flagged: Place | None = None
    signals: Place | dict[str, Place] | None = None
    """One object of signals, or the place of each."""
    productive: Place | None = None
    weight: Place | None = None
    source: Place | None = None
    transaction_time: Place | None = None
    judgment_tenant: Place | None = None
    """This and the next two, if not set, are where a transaction has them."""
    judgment_id: Place | None = None
    judgment_time: Place | None = None


class InputSettings(Section, frozen=True):
    tenant: Annotated[str, Meta(min_length=1)] | None = None
    fields: FieldSettings = FieldSettings()
    carry: Annotated[tuple[Place, ...], Meta(max_length=64)] = ()
    minor_units: bool = False
    decimals: dict[str, Annotated[int, Meta(ge=0, le=18)]] = field(default_factory=dict)
    quoted_numbers: bool = False
    epoch_unit: EpochUnit = "auto"
    true_words: tuple[str, ...] = ()
    false_words: tuple[str, ...] = ()

    # For files alone.
    separator: Annotated[str, Meta(pattern=r"^([\t -~]|tab)$")] | None = None
    encoding: str = "utf-8"
    decimal_mark: Literal["auto", "point", "comma"] = "auto"
    date_order: Literal["auto", "dmy", "mdy"] = "auto"
    time_format: str | None = None

    def __post_init__(self) -> None:
        if both := set(map(str.casefold, self.true_words)) & set(map(str.casefold, self.false_words)):
            raise ValueError(f"{min(both)!r} is in both true_words and false_words")
