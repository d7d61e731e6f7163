"""The messages that oddsmith takes in, and where a mapping says their fields are."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from worker.settings.input import InputSettings
from worker.wire.declared import Kinds, mapped
from worker.wire.faults import AMOUNT, IDENTIFIER_BYTES, WEIGHTS
from worker.wire.joined import parts_of

Identifier = Annotated[str, Meta(min_length=1, max_length=IDENTIFIER_BYTES)] | int
OptionalIdentifier = Annotated[str, Meta(max_length=IDENTIFIER_BYTES)] | int | None
Time = datetime | Annotated[float, Meta(ge=0)]

_JUDGMENTS_OWN = ("time", "productive", "weight", "source")


class Transaction(Struct):
    """A payment to be scored. A negative amount is a refund."""

    tenant: Identifier
    id: Identifier
    time: Time
    account: Identifier
    amount: Annotated[float, Meta(ge=-AMOUNT, le=AMOUNT)]
    currency: OptionalIdentifier = None
    counterparty: OptionalIdentifier = None
    device: OptionalIdentifier = None
    category: OptionalIdentifier = None
    flagged: bool | None = None
    signals: dict[str, Any] | None = None
    carry: dict[str, Any] | None = None


class Judgment(Struct):
    """Whether the worry about transaction `id` was right; null if that can never be known.

    The fields from `account` on are the transaction's. They place the judgment once that is forgotten.
    """

    tenant: Identifier
    id: Identifier
    time: Time
    productive: bool | None
    weight: Annotated[float, Meta(ge=WEIGHTS[0], le=WEIGHTS[1])] | None = None
    source: Literal["review", "outcome"] | None = None
    account: OptionalIdentifier = None
    counterparty: OptionalIdentifier = None
    device: OptionalIdentifier = None
    category: OptionalIdentifier = None
    signals: dict[str, Any] | None = None
    transaction_time: Time | None = None


def places(settings: InputSettings, judgments: bool, kinds: Kinds | None = None) -> dict[str, str]:
    """Each field to be read, with its column or path. The parts of an object are named like `carry.note`.

    A declared signal that is not mapped is looked for under its own name, and in the `signals` object.

    >>> found = places(InputSettings.from_dict({"tenant": "a", "fields": {"id": "txn.ref"}}), judgments=True)
    >>> "tenant" in found, found["id"], found["productive"]
    (False, 'txn.ref', 'productive')
    """
    given: dict[str, Any] = settings.fields.to_dict() | {"carry": {place: place for place in settings.carry}}
    found: dict[str, str] = {}
    constant = {"tenant": settings.tenant, "account": settings.account}
    sides = {side: given[side] for side in ("debit", "credit") if given[side]}
    for name in (Judgment if judgments else Transaction).__struct_fields__:
        place = (judgments and given.get(f"judgment_{name}")) or given[name] or name
        if name == "amount" and sides:
            found |= sides
        elif isinstance(place, dict):
            found |= {f"{name}.{key}": at for key, at in place.items()}
        elif not constant.get(name):
            found |= parts_of(name, [place] if isinstance(place, str) else place)
    for name, kind in (kinds or {}).items():
        # A judgment repeats only keys, and its own fields are not the transaction's.
        if name not in mapped(settings) and (not judgments or (kind == "key" and name not in _JUDGMENTS_OWN)):
            found.setdefault("signals", "signals")
            found[f"signals.{name}"] = name.replace(".", "\\.")
    found |= {f"filter.{place}": place for place in settings.allowed(judgments)}
    return found
