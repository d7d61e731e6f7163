"""How a judgment finds its remembered decision, waiting if it must, and how silence comes to count."""

from typing import Any

import numpy as np

from worker.engine.state.clock import WITNESSES, Clock
from worker.engine.state.decision_store import DecisionStore, Remembered
from worker.engine.state.joining import is_known, join, tally
from worker.engine.state.judgment_heap import WAITING, push, sink
from worker.engine.state.part import Part
from worker.engine.state.stubs import Forgotten, Stubs
from worker.features import VERDICT
from worker.numeric import Array, inner
from worker.numeric.table import find, grown, prefetch_slot
from worker.settings.duration import SECOND
from worker.wire.batch import PRODUCTIVE, Origin

_STAYS, _JOINS, _EXPIRES = range(3)


class JudgmentJoin(Part):
    """Joining gives VERDICT records, which tell the aggregates what has changed."""

    saved = ("heap", "counts", "has_history", "silent_before", "carried")

    def __init__(self, decisions: DecisionStore, stubs: Stubs, clock: Clock) -> None:
        self._decisions, self._stubs, self._clock = decisions, stubs, clock
        self.heap = np.zeros(0, WAITING)
        self.counts = np.zeros(2, np.int64)
        """The heap's size, and the next serial."""
        self.origins: dict[Origin, int] = {}
        self.has_history = False
        """Whether any history came whose judgments cover it."""
        self.silent_before = 0
        """A covered decision older than this and still unjudged counts as unproductive."""
        self.carried = False
        """Whether any judgment that waited has carried identifiers."""

    def __len__(self) -> int:
        return int(self.counts.item(0))

    @property
    def nbytes(self) -> int:
        return len(self) * WAITING.itemsize

    def writable(self, more: int = 0) -> tuple[Array, Array, Forgotten]:
        """The heap and its counts, with room for so many more and a spare record, and the stubs."""
        self.changed = True
        if len(self) + more >= len(self.heap):
            self.heap = grown(self.heap, len(self), len(self) + more + 1)
        return self.heap, self.counts, self._stubs.writable(len(self) * self.carried)

    def join_due(self, judgments: Array, picks: Array) -> tuple[Array, Array]:
        """Join those of `judgments[picks]` that need not wait. Gives the verdicts, and the other picks."""
        self._decisions.writable()
        verdicts, waits = np.empty(len(picks), VERDICT), np.zeros(len(picks), bool)
        forgotten = self._stubs.writable(len(picks) if self._clock["lost_before"] else 0)
        made = _join_due(
            judgments, picks, forgotten, self._decisions.arrays, self._clock.writable(), verdicts, waits
        )
        return verdicts[:made], picks[waits]

    def hold(self, judgments: Array, origins: list[Origin]) -> None:
        """Let these wait."""
        codes = np.array([self.origins.setdefault(origin, len(self.origins)) for origin in origins])
        judgments["origin"] = codes[judgments["origin"]]
        _hold(judgments, *self.writable(len(judgments))[:2])
        self.carried |= bool(judgments["carries"].any())

    def settle(self, overdue: int, most: int) -> tuple[Array, Array]:
        """Join what need wait no longer. Gives the verdicts, and up to `most` strays here by `overdue`."""
        waiting, clock = self.heap[: len(self)], self._clock
        fates = np.zeros(len(waiting), np.uint8)
        _triage(
            waiting,
            self._stubs.arrays,
            self._decisions.arrays,
            clock.record,
            not clock.active,
            overdue,
            fates,
        )
        expiring = np.flatnonzero(fates == _EXPIRES)
        if len(expiring) > most:
            fates[expiring[np.argsort(waiting["serial"][expiring])[most:]]] = _STAYS
        if not fates.any():
            return np.zeros(0, VERDICT), waiting[:0]
        joining, strays = (_sorted(waiting[fates == fate], "time") for fate in (_JOINS, _EXPIRES))
        self._decisions.writable()
        verdicts = np.empty(len(joining), VERDICT)
        forgotten = self._stubs.writable(len(joining) * self.carried)
        made = _conclude(joining, len(strays), forgotten, self._decisions.arrays, clock.writable(), verdicts)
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
def release(
    heap: Array,
    counts: Array,
    forgotten: Forgotten,
    remembered: Remembered,
    clock: Any,
    scored: int,
    verdicts: Array,
) -> tuple[int, bool]:
    """Join the judgments that are due. Gives how many `verdicts` that made, and whether more are due.

    It stops when `verdicts` is full, or at a confirmation of a row from `scored` on, which is not yet scored.
    `heap` needs one spare record.
    """
    (rows, index, _), made = remembered, 0
    while counts[0] and heap[0].due <= clock.now and clock.accepted >= WITNESSES:
        row = find(rows, index, heap[0].key)
        if made == len(verdicts) or (row >= scored and heap[0].label == PRODUCTIVE):
            return made, True
        if is_known(heap[0], row, forgotten, clock):
            made += join(heap[0], row, remembered, forgotten, clock, verdicts[made])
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
    judgments: Array,
    picks: Array,
    forgotten: Forgotten,
    remembered: Remembered,
    clocks: Array,
    verdicts: Array,
    waits: Array,
) -> int:
    """Gives how many `verdicts` it made. Marks the other picks in `waits`, and says when to try them."""
    (rows, index, _), clock, made = remembered, clocks[0], 0
    for i, pick in enumerate(picks):
        prefetch_slot(index, judgments[picks[min(i + 8, len(picks) - 1)]].key)
        judgment = judgments[pick]
        row = find(rows, index, judgment.key)
        known = is_known(judgment, row, forgotten, clock)
        if known and judgment.time <= clock.now and clock.accepted >= WITNESSES:
            made += join(judgment, row, remembered, forgotten, clock, verdicts[made])
        else:
            waits[i], judgment.early = True, not known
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
    waiting: Array,
    forgotten: Forgotten,
    remembered: Remembered,
    clocks: Array,
    quiet: bool,
    overdue: int,
    fates: Array,
) -> None:
    """Set each waiting judgment's fate at a tick.

    A quiet tenant's clock stands still, so its judgments cannot wait for it, unless they came before their
    transactions: those must not inform the transactions that may yet come between.
    """
    (rows, index, _), clock = remembered, clocks[0]
    for i, judgment in enumerate(waiting):
        if quiet or judgment.time <= clock.now:
            if is_known(judgment, find(rows, index, judgment.key), forgotten, clock):
                fates[i] = _JOINS if judgment.time <= clock.now or not judgment.early else _STAYS
            elif judgment.arrived <= overdue:
                fates[i] = _JOINS if judgment.carries and clock.accepted else _EXPIRES


@inner
def _conclude(
    joining: Array,
    strays: int,
    forgotten: Forgotten,
    remembered: Remembered,
    clocks: Array,
    verdicts: Array,
) -> int:
    (rows, index, _), made = remembered, 0
    for judgment in joining:
        made += join(
            judgment, find(rows, index, judgment.key), remembered, forgotten, clocks[0], verdicts[made]
        )
    for _ in range(strays):
        tally(clocks[0], 0, 0)
    return made
