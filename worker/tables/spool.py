"""Transactions that wait on disk, and come back in time order: an external merge sort."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from worker.settings.duration import NEVER
from worker.tables.ahead import ahead
from worker.tables.ids import with_ids
from worker.wire.batch import TRANSACTION, Batch, Origin
from worker.wire.json_column import JsonColumn

RUN_ROWS, BLOCK_ROWS = 1 << 16, 8000
"""So many are sorted together, and then stored in blocks of so many."""


class _Block(NamedTuple):
    first: int
    """The time of its first row."""
    at: int
    """Where it is in the file. Of rows of one time, those that were stored first come first."""
    rows: int
    tenants: list[str]
    origins: list[Origin]
    sizes: dict[str, int]
    """Of each column of text. They follow the rows."""


class Spool:
    """Memory holds a block or two of rows that came in order, and an eighth of rows that came at random."""

    def __init__(self, near: Path) -> None:
        # Not the system's temporary folder, which may be in memory.
        folder = next(path for path in (near.resolve(), *near.resolve().parents) if path.is_dir())
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._blocks: list[_Block] = []

    def __len__(self) -> int:
        return sum(block.rows for block in self._blocks)

    def close(self) -> None:
        self._file.close()

    def extend(self, batches: Iterable[Batch]) -> None:
        """If `batches` raises, none of them is kept."""
        self._blocks += [
            self._store(run.take(rows[start : start + BLOCK_ROWS]))
            for run in _runs(batches)
            for rows in [run.time_order()]
            for start in range(0, len(run), BLOCK_ROWS)
        ]
        self._file.flush()

    def __iter__(self) -> Iterator[Batch]:
        return ahead(self._merged())

    def _merged(self) -> Iterator[Batch]:
        """All the rows of one time are in one batch."""
        blocks, fresh = sorted(self._blocks, key=lambda block: block.first), 0
        held: dict[int, Batch] = {}
        for block, following in zip_longest(blocks, blocks[1:]):
            held[block.at], fresh = self._load(block), fresh + 1
            # Each round visits all that is held, so it waits for a good share to be new.
            if following and (fresh < 2 or 4 * fresh < len(held)):
                continue
            due, fresh = [], 0
            for at, batch in sorted(held.items()):
                cut = int(np.searchsorted(batch.rows["time"], following.first if following else NEVER))
                if cut == len(batch):
                    due.append(held.pop(at))
                elif cut:
                    due.append(batch.take(np.arange(cut)))
                    held[at] = batch.take(np.arange(cut, len(batch)))
            if due:
                merged = Batch.concat(due)
                yield with_ids(merged.take(merged.time_order()))

    def _store(self, batch: Batch) -> _Block:
        at, sizes = self._file.tell(), {name: len(lines.data) for name, lines in batch.texts.items()}
        self._file.writelines([batch.rows.tobytes(), *(lines.data for lines in batch.texts.values())])
        return _Block(int(batch.rows["time"][0]), at, len(batch), batch.tenants, batch.origins, sizes)

    def _load(self, block: _Block) -> Batch:
        sizes = [block.rows * TRANSACTION.itemsize, *block.sizes.values()]
        self._file.seek(block.at)
        rows, *texts = map(self._file.read, sizes)
        columns = dict(zip(block.sizes, map(JsonColumn.split, texts), strict=True))
        return Batch(block.tenants, block.origins, np.frombuffer(rows, TRANSACTION).copy(), columns)


def _runs(batches: Iterable[Batch]) -> Iterator[Batch]:
    gathered: list[Batch] = []
    for batch in filter(None, batches):
        gathered.append(batch)
        if sum(map(len, gathered)) >= RUN_ROWS:
            yield Batch.concat(gathered)
            gathered = []
    if gathered:
        yield Batch.concat(gathered)
