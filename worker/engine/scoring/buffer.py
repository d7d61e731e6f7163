"""One batch on its way through the tenants."""

from functools import cached_property
from typing import Any

import numpy as np

from worker.engine.entries import Transactions
from worker.engine.outputs import Scored, Stamp
from worker.engine.scoring.deduplicate import ADMITTED
from worker.engine.state.id_hashing import IdHasher
from worker.engine.state.layouts import DECISION, HISTORY_COVERED, HISTORY_UNCOVERED, LIVE
from worker.features import EVENT, VERDICT
from worker.features.layout import Declaration
from worker.numeric import Array
from worker.settings.duration import SECOND
from worker.wire import signals
from worker.wire.json_column import JsonColumn
from worker.wire.outgoing import Cause

RUN = 1024
"""The most transactions that one tenant takes at a time."""

_NO_KEYS = np.zeros((0, 0), np.uint64)
_HISTORY = {None: LIVE, "requested": HISTORY_UNCOVERED, "all": HISTORY_COVERED}


class Buffer:
    """Tenants write `decisions` and `admitted` from `count` on, so each tenant's run is contiguous."""

    def __init__(self, entry: Transactions, hasher: IdHasher, silent: bool = False) -> None:
        self.batch, self.at, self.history = entry.batch, entry.at, _HISTORY[entry.history]
        self.disorder, self.silent = entry.disorder, silent
        self._hasher, self.hashes = hasher, hasher.of_batch(self.batch)
        self.flagged = self.batch.flagged if "flagged" in self.batch.texts else None
        size = len(self.batch)
        self.count = 0
        self.decisions, self.admitted = np.zeros(size, DECISION), np.empty(size, ADMITTED)
        self.fates = np.zeros(size, np.uint8)
        self.events, self.verdicts = np.empty(min(size, RUN), EVENT), np.empty(4 * RUN, VERDICT)
        self.stamps: list[Stamp] = []
        self.causes: dict[int, list[Cause]] = {}
        self.watched: dict[int, dict[str, Any]] = {}
        """Rows whose features are wanted, each with the dictionary to put them in."""

    def keys(self, rows: Array, names: tuple[str, ...]) -> Array:
        return self._hasher.of_keys(self.batch, rows, names) if names else _NO_KEYS

    def declared(self, rows: Array, declaration: Declaration) -> dict[str, Array]:
        """These rows' numbers and times, as the features take them. Transfers go into their `events`."""
        if declaration.transfers:
            for name, hashes in self._other_roles.items():
                self.events[name][: len(rows)] = hashes[rows]
        found, sent = {}, self.batch.texts.get("signals")
        if sent and (names := declaration.signals + declaration.baselines):
            unique = tuple(dict.fromkeys(names))
            read = signals.numbers(signals.members(sent, rows, unique)).reshape(len(rows), len(unique))
            found["signals"] = read[:, list(map(unique.index, names))]
        if sent and (names := declaration.times):
            found["times"] = (
                signals.moments(signals.members(sent, rows, names)).reshape(len(rows), len(names)) / SECOND
            )
        return found

    @cached_property
    def _other_roles(self) -> dict[str, Array]:
        texts = self.batch.texts
        payees = texts.get("counterparty") or JsonColumn.of([None] * len(self.batch))
        return {
            "account_as_counterparty": self._hasher.of_column("counterparty", texts["account"]),
            "counterparty_as_account": self._hasher.of_column("account", payees),
        }

    def scored(self) -> Scored:
        places = np.zeros(len(self.batch), np.intp)
        places[self.admitted["row"][: self.count]] = np.arange(self.count)
        return Scored(self.batch, self.fates, self.decisions.take(places), self.stamps, self.causes)
