"""Judgments: how they wait for their time and their transaction, and how they join a remembered decision."""

from typing import Any

import numpy as np

from worker.engine.entries import Judgments
from worker.engine.state.clock import WITNESSES
from worker.numeric import Array, inner
from worker.numeric.table import find, grown, prefetch_slot
from worker.settings.duration import SECOND
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNPRODUCTIVE, Origin

ID_SHOWN = 69

WAITING = np.dtype(
    [
        ("due", "<i8"),  # when to try it: its own time, or later while its transaction is missing
        ("serial", "<i8"),
        ("key", "<u8"),
        ("time", "<i8"),
        ("arrived", "<i8"),
        ("offset", "<i8"),
        ("weight", "<f4"),
        ("origin", "<u4"),
        ("label", "u1"),
        ("outcome", "?"),
        ("early", "?"),  # it came before its transaction
        ("id", "u1", ID_SHOWN),  # the start of the id's JSON, to name it if it is rejected
    ]
)

STAYS, JOINS, EXPIRES = range(3)


class Waiting:
    """A binary heap of WAITING records, soonest due first. `counts` holds its size and the next serial."""

    __slots__ = ("counts", "heap", "origins")

    def __init__(self) -> None:
        self.heap = np.zeros(0, WAITING)
        self.counts = np.zeros(2, np.int64)
        self.origins: dict[Origin, int] = {}

    def __len__(self) -> int:
        return int(self.counts.item(0))

    @property
    def used(self) -> Array:
        return self.heap[: len(self)]

    def reserve(self, more: int) -> None:
        if len(self) + more > len(self.heap):
            self.heap = grown(self.heap, len(self), len(self) + more)

    def keep(self, mask: Array) -> None:
        kept = self.used[mask]
        self.heap = kept[np.lexsort((kept["serial"], kept["due"]))]  # sorted is a heap too
        self.counts[0] = len(kept)

    def state(self) -> dict[str, Any]:
        return {"heap": self.used, "counts": self.counts, "origins": list(self.origins)}

    def restore(self, state: dict[str, Any]) -> None:
        self.heap, self.counts = state["heap"].view(WAITING), state["counts"].view(np.int64)
        self.origins = {Origin(*origin): code for code, origin in enumerate(state["origins"])}


def waiting_records(entry: Judgments, hashes: Array) -> Array:
    """A batch of judgments as WAITING records. No judgment is believed to be later than its arrival."""
    rows, ids = entry.batch.rows, entry.batch.texts["id"]
    records = np.zeros(len(rows), WAITING)
    for name in ("offset", "origin", "weight", "label", "outcome"):
        records[name] = rows[name]
    records["key"], records["time"], records["arrived"] = (
        hashes["id"],
        np.minimum(rows["time"], entry.at),
        entry.at,
    )
    _copy_ids(ids.array, ids.bounds, records)
    return records


@inner
def _copy_ids(data: Array, bounds: Array, records: Array) -> None:
    for row, record in enumerate(records):
        for byte in range(min(bounds[row + 1] - bounds[row] - 1, ID_SHOWN)):
            record.id[byte] = data[bounds[row] + byte]


@inner
def _sooner(first: Any, second: Any) -> bool:
    return bool(first.due < second.due or (first.due == second.due and first.serial < second.serial))


@inner
def _sink(heap: Array, size: int) -> None:
    """Put `heap[size]` where it belongs in the first `size` records, whose root is free."""
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and _sooner(heap[child + 1], heap[child])
        if not _sooner(heap[child], heap[size]):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = heap[size]


@inner
def _push(heap: Array, counts: Array, judgment: Any) -> None:
    hole = counts[0]
    counts[0] += 1
    while hole and _sooner(judgment, heap[(hole - 1) // 2]):
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = judgment


@inner
def join(judgment: Any, row: Any, clock: Any, verdict: Any) -> bool:
    """Apply a judgment to its decision. Says whether that filled `verdict` with news for the features."""
    answers = not judgment.outcome and np.isnan(row.delay)
    if answers:
        row.delay = max(judgment.time - row.time, 0) / SECOND
    before = row.label
    outranks = judgment.time >= row.judged_at if judgment.outcome == row.outcome else judgment.outcome
    if before == UNJUDGED or outranks:
        row.label, row.outcome, row.weight = judgment.label, judgment.outcome, judgment.weight
        row.judged_at = judgment.time
    if answers or row.label != before:
        clock.judged += 1
        clock.heard_at = max(clock.now, 1)
        clock.last_judgment = max(clock.last_judgment, judgment.time)
    verdict.account, verdict.counterparty = row.account, row.counterparty
    verdict.device, verdict.category = row.device, row.category
    verdict.time, verdict.probability = row.time, row.probability
    verdict.productive = np.int64(row.label == PRODUCTIVE) - (before == PRODUCTIVE)
    verdict.unproductive = np.int64(row.label == UNPRODUCTIVE) - (before == UNPRODUCTIVE)
    verdict.before = 0
    return bool(row.label != before)


@inner
def release(
    heap: Array, counts: Array, rows: Array, index: Array, clock: Any, scored: int, verdicts: Array
) -> tuple[int, bool]:
    """Join the judgments that are due. Gives how many `verdicts` that made, and whether more are due.

    It stops when `verdicts` is full, or at a confirmation of a row from `scored` on, which is not yet scored.
    `heap` needs one spare record.
    """
    made = 0
    while counts[0] and heap[0].due <= clock.now and clock.accepted >= WITNESSES:
        row = find(rows, index, heap[0].key)
        if made == len(verdicts) or (row >= scored and heap[0].label == PRODUCTIVE):
            return made, True
        if row >= 0:
            made += join(heap[0], rows[row], clock, verdicts[made])
            counts[0] -= 1
        else:
            heap[counts[0]] = heap[0]
            heap[counts[0]].due = clock.now + max((clock.now - heap[0].time) // 2, SECOND)
        _sink(heap, counts[0])
        for soon in heap[: min(counts[0], 3)]:
            prefetch_slot(index, soon.key)
    return made, False


@inner
def submit(
    judgments: Array,
    picks: Array,
    heap: Array,
    counts: Array,
    limit: int,
    rows: Array,
    index: Array,
    clocks: Array,
    verdicts: Array,
    refused: Array,
) -> int:
    """Join each of `judgments[picks]` that is due, and leave the others waiting, up to `limit` in all.

    Marks those past the limit in `refused`, and gives how many `verdicts` it made.
    """
    clock, made = clocks[0], 0
    for i, pick in enumerate(picks):
        prefetch_slot(index, judgments[picks[min(i + 8, len(picks) - 1)]].key)
        judgment = judgments[pick]
        row = find(rows, index, judgment.key)
        if row >= 0 and judgment.time <= clock.now and clock.accepted >= WITNESSES:
            made += join(judgment, rows[row], clock, verdicts[made])
        elif counts[0] < limit:
            judgment.early, judgment.serial = row < 0, counts[1]
            judgment.due = max(judgment.time, clock.now + 1) if clock.accepted >= WITNESSES else judgment.time
            counts[1] += 1
            _push(heap, counts, judgment)
        else:
            refused[pick] = True
    return made


@inner
def triage(
    waiting: Array, rows: Array, index: Array, now: int, quiet: bool, overdue: int, fates: Array
) -> None:
    """Set each waiting judgment's fate at a tick.

    A quiet tenant's clock stands still, so its judgments cannot wait for it, unless they came before their
    transactions: those must not inform the transactions that may yet come between.
    """
    for i, judgment in enumerate(waiting):
        if quiet or judgment.time <= now:
            if find(rows, index, judgment.key) < 0:
                fates[i] = EXPIRES if judgment.arrived <= overdue else STAYS
            elif judgment.time <= now or not judgment.early:
                fates[i] = JOINS


@inner
def join_all(judgments: Array, rows: Array, index: Array, clocks: Array, verdicts: Array) -> int:
    made = 0
    for judgment in judgments:
        made += join(judgment, rows[find(rows, index, judgment.key)], clocks[0], verdicts[made])
    return made
