"""One batch on its way through the tenants, and the messages that come of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from worker.engine.entries import Transactions
from worker.engine.rejections import REPEATS, rejections
from worker.engine.scoring.deduplicate import ADMITTED
from worker.engine.state.layouts import DECISION, HISTORY_COVERED, HISTORY_UNCOVERED, LIVE
from worker.features import EVENT, VERDICT
from worker.numeric import Array
from worker.wire.batch import Batch
from worker.wire.json_column import Column, JsonColumn, objects
from worker.wire.outgoing import (
    HAS_PROBABILITY,
    PLAUSIBLE,
    REASONS,
    Cause,
    Decision,
    Messages,
    Review,
)

RUN = 1024
"""The most transactions that one tenant takes at a time."""

_HISTORY = {None: LIVE, "requested": HISTORY_UNCOVERED, "all": HISTORY_COVERED}
_REASONS, _PLAUSIBLE, _BOOLEANS = (
    JsonColumn.of(REASONS),
    JsonColumn.of(PLAUSIBLE),
    JsonColumn.of([False, True, True]),
)
_TRANSACTION_FIELDS = Review.__struct_fields__[len(Decision.__struct_fields__) :]


@dataclass
class Outputs:
    decisions: Messages | None = None
    reviews: Messages | None = None
    fits: Messages | None = None
    rejected: Messages | None = None
    due: list[str] = field(default_factory=list)
    """Tenants worth refitting. Each stays due until its Refit is applied."""


class Sheet:
    """Tenants write `decisions` and `admitted` from `count` on, so each tenant's run is contiguous."""

    def __init__(self, entry: Transactions, hashes: Array, silent: bool = False) -> None:
        self.batch, self.at, self.history = entry.batch, entry.at, _HISTORY[entry.history]
        self.hashes, self.silent = hashes, silent
        size = len(self.batch)
        self.count = 0
        self.decisions, self.admitted = np.zeros(size, DECISION), np.empty(size, ADMITTED)
        self.fates = np.zeros(size, np.uint8)
        self.events, self.verdicts = np.empty(min(size, RUN), EVENT), np.empty(4 * RUN, VERDICT)
        self.stamps: list[tuple[str | None, str]] = []
        """The digests of a fit and a shape."""
        self.causes: dict[int, list[Cause]] = {}
        self.watched: dict[int, dict[str, Any]] = {}
        """Rows whose features are wanted, each with the dictionary to put them in."""

    def signals(self, rows: Array, names: tuple[str, ...]) -> Array | None:
        if not names or "signals" not in self.batch.texts:
            return None
        sent = [self._signals[row] or {} for row in rows.tolist()]
        numbers = [
            [v if isinstance(v := own.get(name), int | float) else None for name in names] for own in sent
        ]
        return np.array(numbers, np.float64).reshape(len(rows), len(names))

    @cached_property
    def _signals(self) -> list[dict[str, Any] | None]:
        return self.batch.texts["signals"].values()

    def in_order(self) -> tuple[Array, Array]:
        """The accepted rows of the batch in its own order, and where each one's decision is."""
        places = np.full(len(self.batch), -1)
        places[self.admitted["row"][: self.count]] = np.arange(self.count)
        rows = np.flatnonzero(places >= 0)
        return rows, places[rows]

    def outputs(self) -> Outputs:
        outputs = Outputs()
        if len(refused := np.flatnonzero(self.fates)):
            outputs.rejected = rejections(
                self.batch, refused, [REPEATS[fate] for fate in self.fates[refused].tolist()]
            )
        if self.count:
            rows, places = self.in_order()
            decisions = self.decisions.take(places)
            lines = self._lines(rows, places, decisions)
            outputs.decisions = Messages(lines, self.batch.tenants, self.batch.rows["tenant"][rows])
            if len(requested := np.flatnonzero(decisions["sampled"] | (decisions["alert"] > 0))):
                outputs.reviews = _reviews(self.batch.take(rows[requested]), lines.take(requested))
        return outputs

    def _lines(self, rows: Array, places: Array, decisions: Array) -> JsonColumn:
        each = np.arange(len(rows))
        cause_codes = np.zeros(self.count, np.int64)
        cause_codes[list(self.causes)] = np.arange(1, len(self.causes) + 1)
        fits, shapes = zip(*self.stamps, strict=True)
        stamps = decisions["stamp"]
        columns: dict[str, Column] = {
            "tenant": (JsonColumn.of(self.batch.tenants), self.batch.rows["tenant"][rows]),
            "id": (self.batch.texts["id"], rows),
            "time": (JsonColumn.of_array(self.batch.rows["time"][rows].view("M8[us]")), each),
            "reason": (_REASONS, decisions["reason"]),
            "plausible": (_PLAUSIBLE, decisions["plausible"]),
            "alert": (_BOOLEANS, decisions["alert"]),
            "sampled": (_BOOLEANS, decisions["sampled"].view(np.uint8)),
            "causes": (JsonColumn.of([None, *self.causes.values()]), cause_codes[places]),
            "fit": (
                JsonColumn.of([*fits, None]),
                np.where(decisions["reason"] == HAS_PROBABILITY, stamps, len(fits)),
            ),
            "shape": (JsonColumn.of(shapes), stamps),
        }
        names = Decision.__struct_fields__
        return objects(
            {name: columns.get(name) or (JsonColumn.of_array(decisions[name]), each) for name in names}
        )


def _reviews(transactions: Batch, decisions: JsonColumn) -> Messages:
    """Each decision's object, with its transaction's fields added at the end."""
    fields = [
        {name: str(value) if type(value := sent.get(name)) is int else value for name in _TRANSACTION_FIELDS}
        for sent in transactions.messages().values()
    ]
    pairs = zip(decisions.data.splitlines(), JsonColumn.of(fields).data.splitlines(), strict=True)
    lines = JsonColumn.split(b"".join(b"%s,%s\n" % (decision[:-1], own[1:]) for decision, own in pairs))
    return Messages(lines, transactions.tenants, transactions.rows["tenant"])
