"""Hands a replay its judgments as they fall due: from a file, or from labels for what was decided."""

from collections.abc import Iterator

import numpy as np

from worker.engine.outputs import Scored
from worker.numeric import Array
from worker.replay.backtest import Backtest
from worker.replay.figures import RESULT
from worker.settings.duration import NEVER
from worker.wire.batch import UNJUDGED, Batch


class FileJudge:
    """In a backtest, row `i` of `judged` is the label of row `i` of the stream."""

    def __init__(self, rows: int, judged: Batch | None, backtest: Backtest | None) -> None:
        self.results = np.zeros(rows, RESULT)
        self._judged, self._backtest = judged, backtest
        self._pending: dict[str, tuple[Array, Array]] = {}
        """For each tenant, the rows of `judged` that it has yet to get and their times, earliest first."""
        if judged:
            for name, own in judged.by_tenant():
                times = judged.rows["time"][own]
                order = np.argsort(times, kind="stable")
                self._pending[name] = own[order], times[order]

    def note(self, rows: Array, scored: Scored) -> None:
        rows = rows[scored.accepted]
        for name in ("score", "ranking", "probability", "alert", "sampled"):
            self.results[name][rows] = scored.records[name][scored.accepted]
        self.results["decided"][rows] = True

    def judgments(self, tenant: str, row: int, until: int) -> Batch | None:
        """They go early, and the engine holds each until its own time."""
        if self._judged is None or tenant not in self._pending:
            return None
        pending, times = self._pending[tenant]
        due = pending[: np.searchsorted(times, until, side="right")]
        if self._backtest and len(undecided := np.flatnonzero(due >= row)):
            due = due[: undecided[0]]  # nobody judges a transaction before it is made
        self._pending[tenant] = pending[len(due) :], times[len(due) :]
        if self._backtest:
            results = self.results[due]
            asked = (
                results["decided"] if self._backtest.judge == "all" else results["alert"] | results["sampled"]
            )
            due = due[asked & (self._judged.rows["label"][due] != UNJUDGED)]
        return self._judged.take(due) if len(due) else None

    def remaining(self) -> Iterator[Batch]:
        for tenant in self._pending:
            if judgments := self.judgments(tenant, len(self.results), NEVER):
                yield judgments
