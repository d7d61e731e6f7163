"""What is left of a decision once its features are dropped: enough for a judgment to reach its parties."""

from typing import Any

import numpy as np

from worker.engine.state.decision_store import DecisionStore
from worker.engine.state.part import Part
from worker.features.aggregates import PARTY_FIELDS, top
from worker.numeric import Array, bfloat, inner
from worker.numeric.machine import prefetch
from worker.numeric.table import WORTH_RELEASING, Table, compact, grown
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
        self._room: tuple[Array, Array] = self.rows, self.parties
        self._peak = 0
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
        used = np.array([slot for slot, column in enumerate(parties.T) if column.any()], np.intp)
        count, total, (rows, own) = len(self), len(self) + len(stubs), self._room
        if len(used) > own.shape[1]:
            own = np.pad(self.parties, ((0, 0), (0, len(used) - own.shape[1])))
        rows, own = (each if len(each) >= total else grown(each, count, total) for each in (rows, own))
        _merge(rows, own, count, stubs, parties, np.argsort(stubs["key"]), used)
        self._hold(rows, own, total)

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
        self._hold(self.rows, self.parties, len(self))
        self.placed.restore(state["placed"])

    def _keep(self, mask: Array) -> bool:
        if mask.all():
            return False
        kept = int(np.count_nonzero(mask))
        release = kept < WORTH_RELEASING * self._peak
        for each in self._room:
            compact(each, mask, release)
        self._peak *= not release
        self._hold(*self._room, kept)
        return True

    def _hold(self, rows: Array, parties: Array, count: int) -> None:
        """They change in place, with room to spare: fresh memory for a copy would hold up every tenant."""
        self.changed, self._room, self._peak = True, (rows, parties), max(self._peak, count)
        self.rows, self.parties = rows[:count], parties[:count]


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
        soon = picks[min(i + 8, len(picks) - 1)]
        prefetch(rows, soon)
        prefetch(rows, soon + 1)  # a record straddles two cache lines
        row, stub = rows[pick], stubs[i]
        stub.key, stub.label, stub.outcome = row.key, row.label, row.outcome
        stub.minute = (row.time - np.int64(row.late * np.float32(SECOND))) // MINUTE
        stub.probability = bfloat.pack(row.probability)
        for slot, party in enumerate((row.account, row.counterparty, row.device, row.category)):
            parties[i, slot] = top(party)
        for slot in range(keys.shape[1]):
            parties[i, _FIELDS + slot] = keys[pick, slot]


@inner
def _merge(
    rows: Array, own: Array, count: int, new: Array, parties: Array, order: Array, used: Array
) -> None:
    """Put the `new` stubs among the first `count` rows. `order` sorts them; `used` picks parties."""
    for left in range(len(new) - 1, -1, -1):
        pick = order[left]
        while count and rows[count - 1].key >= new[pick].key:
            count -= 1
            rows[count + left + 1] = rows[count]
            for slot in range(own.shape[1]):
                own[count + left + 1, slot] = own[count, slot]
        rows[count + left] = new[pick]
        for slot in range(own.shape[1]):
            own[count + left, slot] = parties[pick, used[slot]] if slot < len(used) else 0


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
