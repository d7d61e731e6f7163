"""A tenant's remembered decisions, oldest first, each with the ranker's inputs as they were."""

from bisect import bisect_left
from typing import Any

import numpy as np

from worker.engine.records import HISTORY_COVERED, LIVE, REMEMBERED
from worker.numeric import Array, inner
from worker.numeric.hashing import uniform
from worker.numeric.table import Table, grown
from worker.wire.batch import PRODUCTIVE, UNJUDGED

_PRECIOUS = 256
"""Requested and productive decisions are thinned only once the rest are down to one in this many."""
_EVIDENCE_ROWS = {"productive": 20_000, "other": 40_000}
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
        self.inputs = self.inputs[: len(self)].compress(mask, axis=0)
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
            precious = (old["alert"] > 0) | old["sampled"] | (old["label"] == PRODUCTIVE)
            worth = np.where(precious, np.float32(_PRECIOUS), np.float32(1))
            # A row keeps its draw, so surviving several thinnings has the chance of surviving the hardest.
            mask[first:older], chance = _sample(old["key"].copy(), worth, max(most - spared, 0), _THINNING)
            old["kept"] = np.minimum(old["kept"], chance)
        if not mask.all():
            self.keep(mask)

    def freeze(self, covers_live: bool, silent_before: int) -> tuple[Array, Array, Array, int]:
        """A bounded copy of the evidence: rows, which are covered, inputs, and the first unjudged time."""
        rows = self.table.used
        keys, worth, productive = (
            np.empty(len(rows), np.uint64),
            np.zeros(len(rows), "f4"),
            np.zeros(len(rows), bool),
        )
        first_unjudged = _appraise(rows, covers_live, silent_before, keys, worth, productive)
        chances = np.zeros(len(rows), np.float32)
        for kind, members in (("productive", productive), ("other", ~productive)):
            group = np.flatnonzero(members & (worth > 0))
            chosen, chance = _sample(keys[group], worth[group], _EVIDENCE_ROWS[kind], _FREEZING)
            chances[group[chosen]] = chance[chosen]
        picks = np.flatnonzero(chances > 0)
        frozen = rows.take(picks)
        frozen["kept"] *= chances[picks]
        covered = np.where(frozen["history"] == LIVE, covers_live, frozen["history"] == HISTORY_COVERED)
        return frozen, covered, self.inputs.take(picks, axis=0), first_unjudged

    def state(self) -> dict[str, Any]:
        return {"rows": self.table.used, "inputs": self.inputs[: len(self)]}

    def restore(self, state: dict[str, Any]) -> None:
        self.table.fill(state["rows"].view(REMEMBERED))
        self.inputs = state["inputs"].view(np.uint16).reshape(len(self), self.inputs.shape[1])


def unpack(inputs: Array) -> Array:
    return np.left_shift(inputs, 16, dtype=np.uint32).view(np.float32)


def _sample(keys: Array, worth: Array, most: int, salt: np.uint64) -> tuple[Array, Array]:
    """Priority sampling: at most `most` rows, and each row's chance, which follows its worth."""
    if len(keys) <= most:
        return np.ones(len(keys), bool), np.ones(len(keys))
    priority = np.empty(len(keys))
    _prioritise(keys, worth, salt, priority)
    threshold = np.partition(priority, most)[most]
    return priority < threshold, np.minimum(threshold * worth, 1)


@inner
def _prioritise(keys: Array, worth: Array, salt: np.uint64, priority: Array) -> None:
    for i, key in enumerate(keys):
        priority[i] = uniform(key, salt) / worth[i]


@inner
def _appraise(
    rows: Array, covers_live: bool, silent_before: int, keys: Array, worth: Array, productive: Array
) -> int:
    """Each row's worth as evidence, 0 for none. Gives the time of the first covered row with no judgment."""
    first_unjudged = NEVER
    for i, row in enumerate(rows):
        keys[i], productive[i] = row.key, row.label == PRODUCTIVE
        if np.isnan(row.score):
            continue
        covered = covers_live if row.history == LIVE else row.history == HISTORY_COVERED
        requested = row.alert or row.sampled
        if covered and row.label == UNJUDGED:
            first_unjudged = min(first_unjudged, row.time)
        if requested and not covered:
            worth[i] = 1
        elif requested or row.label != UNJUDGED or (covered and row.time < silent_before):
            # Propensity rises toward the top of the ranking, where a row says most.
            worth[i] = max(row.propensity, 0.002) if covered else 0.002
    return first_unjudged
