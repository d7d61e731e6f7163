"""A tenant's remembered decisions, oldest first, each with the ranker's inputs as they were."""

from bisect import bisect_left
from typing import Any

import numpy as np

from worker.engine.state.layouts import HISTORY_COVERED, LIVE, REMEMBERED
from worker.numeric import Array, inner
from worker.numeric.hashing import uniform
from worker.numeric.table import Table, compacted, grown
from worker.wire.batch import PRODUCTIVE, UNJUDGED

_PRECIOUS = 256
"""Requested and productive decisions are thinned only once the rest are down to one in this many."""
_EVIDENCE_ROWS = np.array([40_000, 20_000])
"""The most rows that a refit sees: of other kinds, and productive."""
_LEAST_WORTH = 0.002
_THINNING, _FREEZING = np.uint64(1), np.uint64(2)
NEVER = 2**62


class Memory:
    """`inputs` is (rows, width) in bfloat16: the top half of a float32, good to three digits."""

    __slots__ = ("inputs", "table")

    def __init__(self, width: int) -> None:
        self.table = Table(REMEMBERED)
        self.inputs = np.zeros((0, width), np.uint16)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def row_bytes(self) -> int:
        return int(self.table.row_bytes + self.inputs.itemsize * self.inputs.shape[1])

    def reserve(self, more: int) -> None:
        self.table.reserve(more)
        if len(self.inputs) < len(self.table.rows):
            self.inputs = grown(self.inputs, len(self), len(self.table.rows))

    def count_before(self, time: int) -> int:
        return bisect_left(self.table.used["time"], time)

    def keep(self, mask: Array) -> None:
        self.inputs = compacted(self.inputs, mask)
        self.table.keep(mask)

    def reshape(self, width: int) -> None:
        """Void the scores of the old shape. The decisions stay, to catch duplicates and take judgments."""
        self.table.used["score"] = np.nan
        self.inputs = np.zeros((len(self.table.rows), width), np.uint16)

    def trim(self, before: int, most: int, spared: int) -> None:
        """Drop decisions older than `before`, and thin to `most`. The latest `spared` are left whole."""
        rows = self.table.used
        older = max(len(rows) - spared, 0)
        first = min(self.count_before(before), older)
        mask = np.arange(len(rows)) >= first
        if len(rows) - first > most:
            old = rows[first:older]
            priority, worth = np.empty((2, len(old)), np.float32)
            _prioritise(old, priority, worth)
            bar = _bar(priority, max(most - spared, 0))
            mask[first:older] = priority < bar
            # A row keeps its draw, so surviving several thinnings has the chance of surviving the hardest.
            old["kept"] = np.minimum(old["kept"], bar * worth)
        if not mask.all():
            self.keep(mask)

    def freeze(self, covers_live: bool, silent_before: int) -> tuple[Array, Array, Array, int]:
        """A bounded copy of the evidence: rows, which are covered, inputs, and the first unjudged time."""
        rows = self.table.used
        priority, worth = np.full((2, len(rows)), np.inf, np.float32), np.empty(len(rows), np.float32)
        first_unjudged = _appraise(rows, covers_live, silent_before, priority, worth)
        bars = np.array(list(map(_bar, priority, _EVIDENCE_ROWS)))
        picks = np.flatnonzero((priority[0] < bars[0]) | (priority[1] < bars[1]))
        frozen = rows.take(picks)
        frozen["kept"] *= np.minimum(bars[(frozen["label"] == PRODUCTIVE).view(np.uint8)] * worth[picks], 1)
        covered = np.where(frozen["history"] == LIVE, covers_live, frozen["history"] == HISTORY_COVERED)
        return frozen, covered, self.inputs.take(picks, axis=0), first_unjudged

    def state(self) -> dict[str, Any]:
        return {"rows": self.table.used, "inputs": self.inputs[: len(self)]}

    def restore(self, state: dict[str, Any]) -> None:
        self.table.fill(state["rows"].view(REMEMBERED))
        self.inputs = state["inputs"].view(np.uint16).reshape(len(self), self.inputs.shape[1])


def unpack(inputs: Array) -> Array:
    return np.left_shift(inputs, 16, dtype=np.uint32).view(np.float32)


def _bar(priority: Array, most: int) -> np.float32:
    """Priority sampling: a row's priority is its draw over its worth, and at most `most` are under this bar.

    A row's chance of that is its worth times the bar.
    """
    return np.float32(np.partition(priority, most)[most] if len(priority) > most else np.inf)


@inner
def _prioritise(rows: Array, priority: Array, worth: Array) -> None:
    for i, row in enumerate(rows):
        worth[i] = _PRECIOUS if row.alert or row.sampled or row.label == PRODUCTIVE else 1
        priority[i] = uniform(row.key, _THINNING) / worth[i]


@inner
def _appraise(rows: Array, covers_live: bool, silent_before: int, priority: Array, worth: Array) -> int:
    """Set the worth of each row that is evidence, and its `priority` (other | productive, rows).

    Gives the time of the first covered row with no judgment.
    """
    first_unjudged = NEVER
    for i, row in enumerate(rows):
        if np.isnan(row.score):
            continue
        covered = covers_live if row.history == LIVE else row.history == HISTORY_COVERED
        requested = row.alert or row.sampled
        if covered and row.label == UNJUDGED:
            first_unjudged = min(first_unjudged, row.time)
        if requested or row.label != UNJUDGED or (covered and row.time < silent_before):
            # Propensity rises toward the top of the ranking, where a covered row says most.
            worth[i] = max(row.propensity, _LEAST_WORTH) if covered else (1 if requested else _LEAST_WORTH)
            priority[int(row.label == PRODUCTIVE), i] = uniform(row.key, _FREEZING) / worth[i]
    return first_unjudged
