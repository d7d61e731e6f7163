"""How a judgment finds its remembered decision, waiting if it must, and how silence comes to count."""

from typing import Any

import numpy as np

from worker.engine.state.clock import WITNESSES, Clock
from worker.engine.state.decision_store import DecisionStore
from worker.engine.state.judgment_heap import WAITING, push, sink
from worker.engine.state.part import Part
from worker.features import VERDICT
from worker.numeric import Array, inner
from worker.numeric.table import find, grown, prefetch_slot
from worker.settings.duration import SECOND
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNPRODUCTIVE, Origin

_STAYS, _JOINS, _EXPIRES = range(3)


class JudgmentJoin(Part):
    """Joining gives VERDICT records, which tell the aggregates what has changed."""

    saved = ("heap", "counts", "has_history", "silent_before")

    def __init__(self, decisions: DecisionStore, clock: Clock) -> None:
        self._decisions, self._clock = decisions, clock
        self.heap = np.zeros(0, WAITING)
        self.counts = np.zeros(2, np.int64)
        """The heap's size, and the next serial."""
        self.origins: dict[Origin, int] = {}
        self.has_history = False
        """Whether any history came whose judgments cover it."""
        self.silent_before = 0
        """A covered decision older than this and still unjudged counts as unproductive."""

    def __len__(self) -> int:
        return int(self.counts.item(0))

    @property
    def nbytes(self) -> int:
        return len(self) * WAITING.itemsize

    def writable(self, more: int = 0) -> tuple[Array, Array]:
        """The heap and its counts, with room for so many more and a spare record."""
        self.changed = True
        if len(self) + more >= len(self.heap):
            self.heap = grown(self.heap, len(self), len(self) + more + 1)
        return self.heap, self.counts

    def join_due(self, judgments: Array, picks: Array) -> tuple[Array, Array]:
        """Join those of `judgments[picks]` that need not wait. Gives the verdicts, and the other picks."""
        table, verdicts = self._decisions.writable(), np.empty(len(picks), VERDICT)
        waits = np.zeros(len(picks), bool)
        made = _join_due(judgments, picks, table.rows, table.index, self._clock.writable(), verdicts, waits)
        return verdicts[:made], picks[waits]

    def hold(self, judgments: Array, origins: list[Origin]) -> None:
        """Let these wait."""
        codes = np.array([self.origins.setdefault(origin, len(self.origins)) for origin in origins])
        judgments["origin"] = codes[judgments["origin"]]
        _hold(judgments, *self.writable(len(judgments)))

    def settle(self, overdue: int, most: int) -> tuple[Array, Array]:
        """Join what need wait no longer. Gives the verdicts, and up to `most` strays here by `overdue`."""
        waiting, table, clock = self.heap[: len(self)], self._decisions.table, self._clock
        fates = np.zeros(len(waiting), np.uint8)
        _triage(waiting, table.rows, table.index, clock.now, not clock.active, overdue, fates)
        expiring = np.flatnonzero(fates == _EXPIRES)
        if len(expiring) > most:
            fates[expiring[np.argsort(waiting["serial"][expiring])[most:]]] = _STAYS
        if not fates.any():
            return np.zeros(0, VERDICT), waiting[:0]
        joining, strays = (_sorted(waiting[fates == fate], "time") for fate in (_JOINS, _EXPIRES))
        table, verdicts = self._decisions.writable(), np.empty(len(joining), VERDICT)
        made = _join_all(joining, table.rows, table.index, clock.writable(), verdicts)
        self.changed, self.heap = True, _sorted(waiting[fates == _STAYS], "due")  # sorted is a heap too
        self.counts[0] = len(self.heap)
        return verdicts[:made], strays

    def note_history(self) -> None:
        self.changed = self.has_history = True

    def mature(self, before: int, covers_live: bool) -> None:
        """Let the silence of decisions before this time count."""
        if before > self.silent_before:
            if covers_live or self.has_history:
                count = self._decisions.count_before
                self._clock.writable()["judged"] += count(before) - count(self.silent_before)
            self.changed, self.silent_before = True, before

    def postpone(self, before: int) -> None:
        """Take back any silence from this time on."""
        if before < self.silent_before:
            self.changed, self.silent_before = True, before

    def state(self) -> dict[str, Any]:
        return super().state() | {"heap": self.heap[: len(self)], "origins": list(self.origins)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.origins = {Origin(*origin): code for code, origin in enumerate(state["origins"])}


def _sorted(judgments: Array, field: str) -> Array:
    return judgments[np.lexsort((judgments["serial"], judgments[field]))]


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
        clock.joined_at = max(clock.now, 1)
    verdict.account, verdict.counterparty = row.account, row.counterparty
    verdict.device, verdict.category = row.device, row.category
    verdict.time, verdict.probability = row.time - int(row.late * SECOND), row.probability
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
        sink(heap, counts[0])
        for soon in heap[: min(counts[0], 3)]:
            prefetch_slot(index, soon.key)
    return made, False


@inner
def _join_due(
    judgments: Array, picks: Array, rows: Array, index: Array, clocks: Array, verdicts: Array, waits: Array
) -> int:
    """Gives how many `verdicts` it made. Marks the other picks in `waits`, and says when to try them."""
    clock, made = clocks[0], 0
    for i, pick in enumerate(picks):
        prefetch_slot(index, judgments[picks[min(i + 8, len(picks) - 1)]].key)
        judgment = judgments[pick]
        row = find(rows, index, judgment.key)
        if row >= 0 and judgment.time <= clock.now and clock.accepted >= WITNESSES:
            made += join(judgment, rows[row], clock, verdicts[made])
        else:
            waits[i], judgment.early = True, row < 0
            judgment.due = max(judgment.time, clock.now + 1) if clock.accepted >= WITNESSES else judgment.time
    return made


@inner
def _hold(judgments: Array, heap: Array, counts: Array) -> None:
    for judgment in judgments:
        judgment.serial = counts[1]
        counts[1] += 1
        push(heap, counts, judgment)


@inner
def _triage(
    waiting: Array, rows: Array, index: Array, now: int, quiet: bool, overdue: int, fates: Array
) -> None:
    """Set each waiting judgment's fate at a tick.

    A quiet tenant's clock stands still, so its judgments cannot wait for it, unless they came before their
    transactions: those must not inform the transactions that may yet come between.
    """
    for i, judgment in enumerate(waiting):
        if quiet or judgment.time <= now:
            if find(rows, index, judgment.key) < 0:
                fates[i] = _EXPIRES if judgment.arrived <= overdue else _STAYS
            elif judgment.time <= now or not judgment.early:
                fates[i] = _JOINS


@inner
def _join_all(judgments: Array, rows: Array, index: Array, clocks: Array, verdicts: Array) -> int:
    made = 0
    for judgment in judgments:
        made += join(judgment, rows[find(rows, index, judgment.key)], clocks[0], verdicts[made])
    return made
