"""What comes of a log entry: messages for the output topics, and the tenants that need a refit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from worker.engine.rejections import FATES, rejections
from worker.engine.state.layouts import DECISION
from worker.numeric import Array
from worker.wire.batch import Batch
from worker.wire.json_column import Column, JsonColumn, objects
from worker.wire.outgoing import (
    HAS_PROBABILITY,
    PLAUSIBLE,
    QUEUES,
    REASONS,
    Cause,
    Decision,
    Messages,
    Review,
)

Stamp = tuple[str | None, str]
"""The digests of a fit and a shape."""

_REASONS, _PLAUSIBLE = JsonColumn.of(REASONS), JsonColumn.of(PLAUSIBLE)
_BOOLEANS = JsonColumn.of([False, *[True] * len(QUEUES)])
_QUEUES = JsonColumn.of(QUEUES)
_TRANSACTION_FIELDS = Review.__struct_fields__[len(Decision.__struct_fields__) :]


@dataclass
class Scored:
    """A batch's results as arrays, a row each. Its messages are written when they are first asked for."""

    batch: Batch
    fates: Array
    """Not zero where the row was refused."""
    records: Array
    """DECISION records. A refused row's means nothing."""
    stamps: list[Stamp]
    causes: dict[int, list[Cause]]

    @classmethod
    def merged(cls, batch: Batch, parts: Sequence[tuple[Array, "Scored"]]) -> Self:
        """From the results of parts of a batch, each with the rows that it was."""
        whole = cls(batch, np.zeros(len(batch), np.uint8), np.empty(len(batch), DECISION), [], {})
        for rows, part in parts:
            whole.fates[rows] = part.fates
            whole.records.put(rows, part.records)
            whole.records["stamp"][rows] += len(whole.stamps)
            whole.stamps += part.stamps
            whole.causes.update(zip(rows[list(part.causes)].tolist(), part.causes.values(), strict=True))
        return whole

    @cached_property
    def accepted(self) -> Array:
        return np.flatnonzero(self.fates == 0)

    @cached_property
    def requested(self) -> Array:
        """Which of the `accepted` rows go to review, by their places there."""
        return np.flatnonzero((self.records["sampled"] | (self.records["alert"] > 0))[self.accepted])

    @cached_property
    def rejected(self) -> Messages | None:
        if len(self.accepted) == len(self.batch):
            return None
        refused = np.flatnonzero(self.fates)
        return rejections(self.batch, refused, [FATES[fate] for fate in self.fates[refused].tolist()])

    @cached_property
    def decisions(self) -> Messages | None:
        batch, rows = self.batch, self.accepted
        if not len(rows):
            return None
        records = self.records if len(rows) == len(batch) else self.records.take(rows)
        each, tenant, stamps = np.arange(len(rows)), batch.rows["tenant"][rows], records["stamp"]
        cause_codes = np.zeros(len(batch), np.int64)
        cause_codes[list(self.causes)] = np.arange(1, len(self.causes) + 1)
        fits, shapes = zip(*self.stamps, strict=True)
        fit_codes = np.where(records["reason"] == HAS_PROBABILITY, stamps, len(fits))
        own: dict[str, Column] = {
            "tenant": (JsonColumn.of(batch.tenants), tenant),
            "id": (batch.texts["id"], rows),
            "time": (JsonColumn.of_array(batch.rows["time"][rows].view("M8[us]")), each),
            "reason": (_REASONS, records["reason"]),
            "plausible": (_PLAUSIBLE, records["plausible"]),
            "alert": (_BOOLEANS, records["alert"]),
            "sampled": (_BOOLEANS, records["sampled"].view(np.uint8)),
            "queue": (_QUEUES, np.where(records["sampled"], QUEUES.index("sample"), records["alert"])),
            "history": (_BOOLEANS, records["history"].view(np.uint8)),
            "causes": (JsonColumn.of([None, *self.causes.values()]), cause_codes[rows]),
            "fit": (JsonColumn.of([*fits, None]), fit_codes),
            "shape": (JsonColumn.of(shapes), stamps),
        }
        names = Decision.__struct_fields__
        columns = {name: own.get(name) or (JsonColumn.of_array(records[name]), each) for name in names}
        return Messages(objects(columns), batch.tenants, tenant)

    @cached_property
    def reviews(self) -> Messages | None:
        """Each requested decision's object, with its transaction's fields added at the end."""
        if not len(asked := self.requested) or self.decisions is None:
            return None
        transactions = self.batch.take(self.accepted[asked])
        fields = [
            {
                name: str(value) if type(value := sent.get(name)) is int else value
                for name in _TRANSACTION_FIELDS
            }
            for sent in transactions.messages().values()
        ]
        halves = (
            column.data.splitlines() for column in (self.decisions.lines.take(asked), JsonColumn.of(fields))
        )
        joined = b"".join(
            b"%s,%s\n" % (decision[:-1], own[1:]) for decision, own in zip(*halves, strict=True)
        )
        return Messages(JsonColumn.split(joined), transactions.tenants, transactions.rows["tenant"])


@dataclass(frozen=True)
class Outputs:
    scored: Scored | None = None
    fits: Messages | None = None
    refused: Messages | None = None
    """Rejected input, other than the transactions of `scored`."""
    due: Sequence[str] = ()
    """Tenants worth refitting. Each stays due until its Refit is applied."""

    @property
    def decisions(self) -> Messages | None:
        return self.scored.decisions if self.scored else None

    @property
    def reviews(self) -> Messages | None:
        return self.scored.reviews if self.scored else None

    @property
    def rejected(self) -> Messages | None:
        return self.scored.rejected if self.scored else self.refused
