"""The messages that oddsmith publishes, apart from the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from msgspec import Meta, Struct

from worker.numeric import Array
from worker.wire.json_column import JsonColumn

Unit = Annotated[float, Meta(ge=0, le=1)]
Digest = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
Reason = Literal["warming", "no_fit", "shape_changed", "no_evidence", "stale", "backfill"]

REASONS = (None, *get_args(Reason))
HAS_PROBABILITY, WARMING, NO_FIT, SHAPE_CHANGED, NO_EVIDENCE, STALE, BACKFILLED = range(len(REASONS))

PLAUSIBLE = (None, ["unproductive"], ["productive"], ["productive", "unproductive"])
MAY_BE_UNPRODUCTIVE, MAY_BE_PRODUCTIVE = 1, 2

Queue = Literal["ranking", "forest", "certain", "flagged", "loss", "sample"]
QUEUES = (None, *get_args(Queue))

INPUT_SHOWN = 1024


class Cause(Struct):
    """One feature behind an alert."""

    feature: str
    observed: float | None
    baseline: float | None
    share: Unit
    text: str


class Decision(Struct):
    """What oddsmith says of one accepted transaction."""

    tenant: str
    id: str
    time: datetime
    sequence: Annotated[int, Meta(ge=0)]
    score: Unit | None
    ranking: Unit | None
    probability: Annotated[float, Meta(gt=0, lt=1)] | None
    reason: Reason | None
    low: Unit | None
    high: Unit | None
    plausible: Annotated[list[Literal["productive", "unproductive"]], Meta(min_length=1)] | None
    alert: bool
    sampled: bool
    queue: Queue | None
    history: bool
    propensity: Unit
    causes: list[Cause] | None
    fit: Digest | None
    shape: Digest


class Review(Decision):
    """An alerted or sampled decision, with its transaction's fields."""

    account: str
    amount: float
    currency: str | None
    counterparty: str | None
    device: str | None
    category: str | None
    signals: dict[str, Any] | None
    carry: dict[str, Any] | None


class Rejected(Struct):
    """One refused input."""

    source: str
    partition: int | None
    offset: int
    tenant: str | None
    reason: str
    field: str | None
    message: str
    input: Annotated[str, Meta(max_length=INPUT_SHOWN)] | None


@dataclass(frozen=True, slots=True)
class Messages:
    """Messages bound for one topic. Message `i` is keyed by `tenants[tenant[i]]`."""

    lines: JsonColumn
    tenants: Sequence[str | None]
    tenant: Array

    @classmethod
    def of(cls, messages: Sequence[Any]) -> Self:
        """From structs that have a `tenant`."""
        return cls(
            JsonColumn.of(messages), [message.tenant for message in messages], np.arange(len(messages))
        )

    def __len__(self) -> int:
        return len(self.lines)
