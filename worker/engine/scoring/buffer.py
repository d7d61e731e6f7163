"""One batch on its way through the tenants."""

from functools import cached_property
from typing import Any

import numpy as np

from worker.engine.entries import Transactions
from worker.engine.outputs import Scored, Stamp
from worker.engine.scoring.deduplicate import ADMITTED
from worker.engine.state.layouts import DECISION, HISTORY_COVERED, HISTORY_UNCOVERED, LIVE
from worker.features import EVENT, VERDICT
from worker.numeric import Array
from worker.wire.outgoing import Cause

RUN = 1024
"""The most transactions that one tenant takes at a time."""

_HISTORY = {None: LIVE, "requested": HISTORY_UNCOVERED, "all": HISTORY_COVERED}


class Buffer:
    """Tenants write `decisions` and `admitted` from `count` on, so each tenant's run is contiguous."""

    def __init__(self, entry: Transactions, hashes: Array, silent: bool = False) -> None:
        self.batch, self.at, self.history = entry.batch, entry.at, _HISTORY[entry.history]
        self.disorder, self.hashes, self.silent = entry.disorder, hashes, silent
        size = len(self.batch)
        self.count = 0
        self.decisions, self.admitted = np.zeros(size, DECISION), np.empty(size, ADMITTED)
        self.fates = np.zeros(size, np.uint8)
        self.events, self.verdicts = np.empty(min(size, RUN), EVENT), np.empty(4 * RUN, VERDICT)
        self.stamps: list[Stamp] = []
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

    def scored(self) -> Scored:
        places = np.zeros(len(self.batch), np.intp)
        places[self.admitted["row"][: self.count]] = np.arange(self.count)
        return Scored(self.batch, self.fates, self.decisions.take(places), self.stamps, self.causes)
