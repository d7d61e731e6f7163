"""A file's rows through the engine, with the timers and judgments that a worker would have had."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from worker.engine.core import Engine
from worker.engine.entries import Entry, Genesis, Judgments, Tick, Transactions
from worker.engine.scoring.buffer import Outputs, Sheet
from worker.engine.state.decision_store import NEVER
from worker.engine.tenant import Tenant
from worker.numeric import Array
from worker.numeric.hashing import derive
from worker.refit.run import refit
from worker.replay.backtest import Backtest
from worker.replay.figures import RESULT, backtest_figures
from worker.replay.output import Folder
from worker.replay.timers import tick_rows
from worker.settings import EngineSettings
from worker.settings.duration import DAY
from worker.tables import Dataset
from worker.wire.batch import UNJUDGED, Batch
from worker.wire.outgoing import Messages

_BLOCK = 1 << 14
_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Replayed:
    results: Array
    """A RESULT record for each of the data set's rows."""
    summary: dict[str, Any]


def replay(
    dataset: Dataset,
    settings: EngineSettings,
    folder: Folder,
    judgments: Dataset | None = None,
    backtest: Backtest | None = None,
    secret: bytes | None = None,
    progress: Callable[[int], object] = lambda rows: None,
) -> Replayed:
    """Write the outputs and the summary to an open `folder`. The same inputs give the same bytes."""
    batch, judged, longest = dataset.batch, judgments.batch if judgments else None, DAY
    if backtest and dataset.labels is not None:
        settings, judged = backtest.settings(settings, dataset), backtest.judgments(dataset, dataset.labels)
        longest = min(DAY, backtest.maturity(dataset))
    secret = secret or derive(b"", "replay", str(settings.forest.seed))
    engine = Engine(Genesis(secret, "files", 1, settings.engine().to_dict()))
    folder.write(Outputs(rejected=Messages.of(dataset.rejected + (judgments.rejected if judgments else []))))

    with ThreadPoolExecutor(1, "replay") as helper:
        run = _Run(engine, folder, helper, batch, judged, backtest, longest)
        for start, sheet in run.sheets():
            run.score(start, sheet)
            progress(len(sheet.batch))
        run.finish()

    summary = folder.summarise(
        settings=settings.engine().to_dict(),
        tenants={status.tenant: msgspec.to_builtins(status) for status in engine.status()},
        backtest=backtest and backtest_figures(dataset, run.results, backtest, settings),
    )
    return Replayed(run.results, summary)


@dataclass
class _Timeline:
    """One tenant's ticks and judgments, each with how many have had their turn."""

    ticks: Array = field(default_factory=lambda: _NO_ROWS)
    """The rows before which the timers fire."""
    judgments: Array = field(default_factory=lambda: _NO_ROWS)
    times: Array = field(default_factory=lambda: _NO_ROWS)
    ticked: int = 0
    delivered: int = 0


@dataclass
class _Run:
    """The engine runs here, while `helper` prepares the next block and writes out the last."""

    engine: Engine
    folder: Folder
    helper: Executor
    batch: Batch
    judged: Batch | None
    backtest: Backtest | None
    longest: int

    def __post_init__(self) -> None:
        batch, judged = self.batch, self.judged
        self._writes: deque[Future[None]] = deque()
        self.results = np.zeros(len(batch), RESULT)
        self.times = batch.rows["time"]
        self.timelines: dict[str, _Timeline] = {}
        for name, rows in batch.by_tenant():
            own = self.engine.settings.of(name)
            ticks = tick_rows(
                self.times[rows], own.forest.window, int(own.calibration.every), int(self.longest)
            )
            self.timelines[name] = _Timeline(ticks=rows[ticks])
        if judged:
            for name, rows in judged.by_tenant():
                timeline, times = self.timelines.setdefault(name, _Timeline()), judged.rows["time"][rows]
                order = np.argsort(times, kind="stable")
                timeline.judgments, timeline.times = rows[order], times[order]

    def sheets(self) -> Iterator[tuple[int, Sheet]]:
        upcoming = self.helper.submit(self._sheet, 0)
        for start in range(0, len(self.batch), _BLOCK):
            sheet, upcoming = upcoming.result(), self.helper.submit(self._sheet, start + _BLOCK)
            yield start, sheet

    def score(self, start: int, sheet: Sheet) -> None:
        block, stop = sheet.batch, start + len(sheet.batch)
        noted = 0
        for name, picks in block.by_tenant():
            tenant, timeline = self.engine.tenant(name), self.timelines[name]
            while (
                timeline.ticked < len(timeline.ticks) and (row := int(timeline.ticks[timeline.ticked])) < stop
            ):
                before = np.searchsorted(picks, row - start)
                tenant.score(sheet, picks[:before])
                picks, noted = picks[before:], self._note(sheet, start, noted)
                timeline.ticked += 1
                upcoming = timeline.ticks[timeline.ticked : timeline.ticked + 1]
                self._deliver(timeline, int(self.times[upcoming[0]]) if len(upcoming) else NEVER, row)
                self._tick(tenant, int(self.times[row]))
            tenant.score(sheet, picks)
        self._note(sheet, start, noted)
        self._write(sheet.outputs)

    def finish(self) -> None:
        """Deliver what is left, and reject the judgments that have no transaction."""
        for timeline in self.timelines.values():
            if not self.backtest:
                self._deliver(timeline, NEVER, len(self.batch))
        if self.judged and not self.backtest:
            for _ in range(2):  # the second finds every tenant quiet
                self._apply(Tick("refit", NEVER, transactions_heard=NEVER + NEVER // 2))
        for write in self._writes:
            write.result()

    def _sheet(self, start: int) -> Sheet:
        block = self.batch.take(np.arange(start, min(start + _BLOCK, len(self.batch))))
        return Sheet(Transactions(block, NEVER), self.engine.identity.of_batch(block))

    def _note(self, sheet: Sheet, start: int, noted: int) -> int:
        decisions, rows = (
            sheet.decisions[noted : sheet.count],
            start + sheet.admitted["row"][noted : sheet.count],
        )
        for name in ("score", "ranking", "probability", "alert", "sampled"):
            self.results[name][rows] = decisions[name]
        self.results["decided"][rows] = True
        return sheet.count

    def _deliver(self, timeline: _Timeline, until: int, decided: int) -> None:
        """Hand over the judgments up to `until`. The engine holds each until its own time."""
        rows = timeline.judgments[timeline.delivered : np.searchsorted(timeline.times, until, side="right")]
        if self.backtest and len(undecided := np.flatnonzero(rows >= decided)):
            rows = rows[: undecided[0]]  # nobody judges a transaction before it is made
        timeline.delivered += len(rows)
        if self.judged is None:
            return
        if self.backtest:
            results = self.results[rows]
            asked = (
                results["decided"] if self.backtest.judge == "all" else results["alert"] | results["sampled"]
            )
            rows = rows[asked & (self.judged.rows["label"][rows] != UNJUDGED)]
        if len(rows):
            self._apply(Judgments(self.judged.take(rows), NEVER))

    def _tick(self, tenant: Tenant, at: int) -> None:
        tenant.tick(Tick("roll", at))
        tenant.tick(Tick("refit", at, judgments_heard=at))
        if tenant.due:
            self._apply(refit(self.engine.evidence(tenant.name)))

    def _apply(self, entry: Entry) -> None:
        outputs = self.engine.apply(self.engine.offset + 1, entry)
        if outputs.fits or outputs.rejected:
            self._write(lambda: outputs)

    def _write(self, outputs: Callable[[], Outputs]) -> None:
        self._writes.append(self.helper.submit(lambda: self.folder.write(outputs())))
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()
