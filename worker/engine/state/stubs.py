"""What is left of a decision once its features are dropped: enough for a judgment to reach its parties."""

from typing import Any

import numpy as np

from worker.engine.state.decision_store import DecisionStore
from worker.engine.state.part import Part
from worker.features.aggregates import PARTY_FIELDS, top
from worker.numeric import Array, bfloat, inner
from worker.numeric.table import Table
from worker.settings.duration import MINUTE, SECOND
from worker.wire.batch import PRODUCTIVE

STUB = np.dtype(
    [("key", "<u8"), ("minute", "<u4"), ("probability", "<u2"), ("label", "u1"), ("outcome", "?")]
)
"""`minute` is the transaction's, and `probability` is in bfloat16."""

_FIELDS = len(PARTY_FIELDS)

Forgotten = tuple[Array, Array, Array, Array]
"""For a kernel: the stubs, their parties, and the rows and index of the placed judgments."""


class Stubs(Part):
    """Sorted by key, so that they need no index."""

    saved = ("rows", "parties")

    def __init__(self) -> None:
        self.rows = np.zeros(0, STUB)
        self.parties = np.zeros((0, 1), np.uint32)
        """For each stub, the top halves of its parties' hashes. The account's is first, and 0 is none."""
        self.placed = Table(STUB)
        """Judgments that their own identifiers placed, so that a resent one counts once."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.parties.nbytes + len(self.placed) * self.placed.row_bytes

    @property
    def arrays(self) -> Forgotten:
        return self.rows, self.parties, self.placed.rows, self.placed.index

    def writable(self, more: int) -> Forgotten:
        """With room to place so many more judgments."""
        self.changed = True
        self.placed.reserve(more)
        return self.arrays

    def add(self, stubs: Array, parties: Array) -> None:
        """Keep these, from `stubs_of`."""
        order = np.argsort(stubs["key"])
        stubs = stubs.view("V16").take(order).view(STUB)
        parties = parties[:, parties.any(axis=0)].take(order, axis=0)
        width = max(parties.shape[1], self.parties.shape[1])
        old, new = (np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in (self.parties, parties))
        places = np.searchsorted(self.rows["key"], stubs["key"])
        self.changed = True
        self.rows = np.insert(self.rows.view("V16"), places, stubs.view("V16")).view(STUB)
        self.parties = np.insert(old, places, new, axis=0)

    def trim(self, before: int, horizon: int, nbytes: int) -> int:
        """Drop stubs older than `before`, then the oldest until the rest fit. Gives the latest time dropped.

        Productive ones stay until `horizon`, and go last, because a report that is sent again must be known.
        """
        placed, stubs, earliest = self.placed, self.rows, horizon // MINUTE
        minutes = placed.used["minute"]
        most = nbytes // 2 // placed.row_bytes
        if len(placed) > most or (minutes < earliest).any():
            self.changed = True
            placed.keep((minutes >= earliest) & (np.arange(len(placed)) >= len(placed) - most))
        productive = stubs["label"] == PRODUCTIVE
        keep = stubs["minute"] >= np.where(productive, earliest, max(before // MINUTE, earliest))
        most = (nbytes - len(placed) * placed.row_bytes) // (STUB.itemsize + 4 * self.parties.shape[1])
        if np.count_nonzero(keep) > most:
            worth = np.where(keep, stubs["minute"] | productive.astype(np.uint32) << 31, 0)
            keep = worth > np.partition(worth, -most - 1)[-most - 1]
        lost = (int(stubs["minute"][~keep].max(initial=0)) + 1) * MINUTE
        return lost if self._keep(keep) else 0

    def forget(self, account: np.uint64, as_counterparty: np.uint64 | None) -> None:
        self._keep(self.parties[:, 0] != account >> np.uint64(32))
        if as_counterparty:
            self.changed = True
            self.parties[self.parties == as_counterparty >> np.uint64(32)] = 0

    def state(self) -> dict[str, Any]:
        return super().state() | {"placed": self.placed.used}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.placed.restore(state["placed"])

    def _keep(self, mask: Array) -> bool:
        if mask.all():
            return False
        self.changed, self.rows = True, self.rows.compress(mask)
        self.parties = self.parties.compress(mask, axis=0)
        return True


def stubs_of(store: DecisionStore, picks: Array) -> tuple[Array, Array]:
    """These decisions as STUB records, and their parties."""
    stubs, parties = (
        np.empty(len(picks), STUB),
        np.empty((len(picks), _FIELDS + store.keys.shape[1]), np.uint32),
    )
    _shorten(store.rows, store.keys, picks, stubs, parties)
    return stubs, parties


@inner
def _shorten(rows: Array, keys: Array, picks: Array, stubs: Array, parties: Array) -> None:
    for i, pick in enumerate(picks):
        row, stub = rows[pick], stubs[i]
        stub.key, stub.label, stub.outcome = row.key, row.label, row.outcome
        stub.minute = (row.time - np.int64(row.late * np.float32(SECOND))) // MINUTE
        stub.probability = bfloat.pack(row.probability)
        for slot, party in enumerate((row.account, row.counterparty, row.device, row.category)):
            parties[i, slot] = top(party)
        for slot in range(keys.shape[1]):
            parties[i, _FIELDS + slot] = keys[pick, slot]


@inner
def search(stubs: Array, key: np.uint64) -> int:
    """The key's row, or -1."""
    low, high = 0, len(stubs)
    while low < high:
        middle = (low + high) // 2
        if stubs[middle].key < key:
            low = middle + 1
        else:
            high = middle
    return low if low < len(stubs) and stubs[low].key == key else -1
