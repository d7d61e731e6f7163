"""A tenant's remembered decisions, oldest first, each with its score and features as they were."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from worker.engine.state.layouts import BY_RANKING, NO_ALERT, REMEMBERED
from worker.engine.state.part import Part
from worker.features.layout import feature_of
from worker.numeric import Array, bfloat
from worker.numeric.table import Table, compact, grown
from worker.settings.engine import MOST_KEYS

Remembered = tuple[Array, Array, Array]
"""For a kernel: the decisions' rows, their index and their keys."""

_NO_KEYS = np.zeros((0, 0), np.uint32)


@dataclass
class Block:
    """The features of consecutive decisions that were made under one shape and have the same columns."""

    shape: str
    columns: tuple[str, ...]
    start: int
    """Its first row in the store."""
    values: Array
    """(rows, columns) in bfloat16. The last block has room to spare."""


class DecisionStore(Part):
    """REMEMBERED records, found by their ids. A change of features begins a block, and copies nothing."""

    def __init__(self) -> None:
        self.table = Table(REMEMBERED)
        self.blocks: list[Block] = []
        self.keys = _NO_KEYS
        """For each row, the top halves of the hashes of its declared keys' values. 0 is none."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> Array:
        return self.table.used

    @property
    def row_bytes(self) -> int:
        """What one more decision costs."""
        return self._record_bytes + 2 * len(self.blocks[-1].columns)

    @property
    def arrays(self) -> Remembered:
        return self.table.rows, self.table.index, self.keys

    @property
    def _record_bytes(self) -> int:
        return self.table.row_bytes + 4 * int(self.keys.shape[1])

    @property
    def nbytes(self) -> int:
        features = sum((stop - block.start) * len(block.columns) for block, stop in self.spans())
        return len(self) * self._record_bytes + 2 * features

    def spans(self) -> Iterator[tuple[Block, int]]:
        """Each block, with the row after its last."""
        return zip(self.blocks, [*(block.start for block in self.blocks[1:]), len(self)], strict=True)

    def having(self, columns: Sequence[str]) -> list[range]:
        """The rows that have all of these columns."""
        return [
            range(block.start, stop) for block, stop in self.spans() if set(columns) <= set(block.columns)
        ]

    def block_numbers(self, picks: Array) -> Array:
        return np.searchsorted([block.start for block in self.blocks], picks, side="right") - 1

    def count_before(self, time: int) -> int:
        return bisect_left(self.rows["time"], time)

    def features(self, picks: Array, columns: Sequence[str]) -> Array:
        """(picks, columns) in bfloat16. `picks` ascend.

        Where a row lacks a column, another revision of the feature stands in, or else NaN.
        """
        found = np.full((len(picks), len(columns)), bfloat.NAN)
        for block, stop in self.spans():
            own = slice(*np.searchsorted(picks, (block.start, stop)))
            values = block.values.take(picks[own] - block.start, axis=0)
            if block.columns == columns:
                found[own] = values
                continue
            stored = list(enumerate(block.columns))
            known = {feature_of(name): at for at, name in stored[::-1]} | {name: at for at, name in stored}
            for place, name in enumerate(columns):
                if (at := known.get(name, known.get(feature_of(name)))) is not None:
                    found[own, place] = values[:, at]
        return found

    def begin_block(self, shape: str, columns: tuple[str, ...]) -> None:
        """Later decisions have this shape and these columns."""
        if self.blocks and (self.blocks[-1].shape, self.blocks[-1].columns) == (shape, columns):
            return
        self.changed = True
        self.blocks.append(Block(shape, _shared(columns), len(self), np.zeros((0, len(columns)), np.uint16)))
        self._drop_empty_blocks()

    def writable(self, more: int = 0) -> Table:
        """The table, with room for so many more decisions."""
        self.changed = True
        self.table.reserve(more)
        if self.keys.shape[1] and len(self) + more > len(self.keys):
            self.keys = grown(self.keys, len(self), len(self) + more)
        return self.table

    def widen_keys(self, count: int) -> None:
        """Have room for so many keys in each row."""
        if (more := min(count, MOST_KEYS) - self.keys.shape[1]) > 0:
            known = self.keys[: len(self)] if self.keys.shape[1] else np.zeros((len(self), 0), np.uint32)
            self.changed, self.keys = True, np.pad(known, ((0, 0), (0, more)))

    def forget(self, account: np.uint64, as_counterparty: np.uint64 | None) -> None:
        self.keep(self.rows["account"] != account)
        if as_counterparty:
            self.rows["counterparty"][self.rows["counterparty"] == as_counterparty] = 0

    def features_from(self, first: int) -> Array:
        """Where to write the features of the rows just added, from row `first` on."""
        block = self.blocks[-1]
        start, stop = first - block.start, len(self) - block.start
        if stop > len(block.values):
            block.values = grown(block.values, start, stop)
        return block.values[start:stop]

    def keep(self, mask: Array) -> None:
        spans, kept = list(self.spans()), 0
        self.changed, release = True, self.table.keep(mask)
        for block, stop in spans:
            own = mask[block.start : stop]
            compact(block.values, own, release)
            block.start = kept
            kept += int(np.count_nonzero(own))
        if self.keys.shape[1]:
            compact(self.keys, mask, release)
        self._drop_empty_blocks()

    def set_requests(self, decided: Array, requested: Array, alert: Array, propensity: Array) -> None:
        """Of the decisions with the keys `decided`, just those `requested` went to review, as given."""
        self.changed, rows = True, self.rows
        own = np.flatnonzero(np.isin(rows["key"], decided))
        rows["alert"][own], rows["sampled"][own] = NO_ALERT, False
        _, places, which = np.intersect1d(rows["key"][own], requested, return_indices=True)
        own = own[places]
        rows["alert"][own], rows["sampled"][own] = BY_RANKING * alert[which], ~alert[which]
        rows["propensity"][own] = propensity[which]

    def state(self) -> dict[str, Any]:
        blocks = [
            vars(block) | {"values": block.values[: stop - block.start]} for block, stop in self.spans()
        ]
        return {"rows": self.rows, "blocks": blocks, "keys": self.keys[: len(self)]}

    def restore(self, state: dict[str, Any]) -> None:
        self.table.restore(state["rows"])
        self.keys = state.get("keys", _NO_KEYS)
        self.blocks = [
            Block(**block | {"columns": _shared(tuple(block["columns"]))}) for block in state["blocks"]
        ]

    def _drop_empty_blocks(self) -> None:
        last = self.blocks[-1]
        self.blocks = [block for block, stop in self.spans() if stop > block.start or block is last]


@cache
def _shared(columns: tuple[str, ...]) -> tuple[str, ...]:
    """One copy for all tenants."""
    return columns
