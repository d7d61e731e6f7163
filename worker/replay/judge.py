"""Hands a replay its judgments as they fall due: from a file, or from labels for what was decided."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from worker.engine.entries import Judgments
from worker.engine.outputs import Scored
from worker.engine.state.id_hashing import IdHasher
from worker.numeric import Array
from worker.replay.figures import RESULT
from worker.settings.duration import NEVER
from worker.wire.batch import Batch

_AT_ONCE = 500
"""Judgments that are left at the end. So many can wait under the smallest ceiling."""


class FileJudge:
    """`subjects` has each judgment's row of the stream, or -1. Only a backtest says which need a request."""

    def __init__(self, rows: int, judged: Batch, subjects: Array, requested: Array | None = None) -> None:
        self.results = np.zeros(rows, RESULT)
        self._judged, self._subjects, self._requested = judged, subjects, requested
        self._pending: dict[str, tuple[Array, Array, int]] = {}
        """For each tenant, its rows of `judged` and their times, earliest first, and how many it has had."""
        for name, own in judged.by_tenant():
            times = judged.rows["time"][own]
            order = np.argsort(times, kind="stable")
            self._pending[name] = own[order], times[order], 0

    def note(self, rows: Array, scored: Scored) -> None:
        rows = rows[scored.accepted]
        for name in ("score", "ranking", "probability", "alert", "sampled"):
            self.results[name][rows] = scored.records[name][scored.accepted]
        self.results["decided"][rows] = True

    def judgments(self, tenant: str, row: int, until: int) -> list[Judgments]:
        """They go early, and the engine holds each until its own time."""
        if tenant not in self._pending:
            return []
        pending, times, start = self._pending[tenant]
        stop = max(int(np.searchsorted(times, until, side="right")), start)
        due = pending[start:stop]
        ahead = self._subjects[due] >= row
        made, early = due[~ahead], due[ahead]
        if self._requested is not None:
            # Nobody judges a transaction before it is made, so those stay first in line.
            pending[start:stop] = np.concatenate([made, early])
            stop, early, results = stop - len(early), early[:0], self.results[self._subjects[made]]
            asked = results["alert"] | results["sampled"]
            made = made[np.where(self._requested[made], asked, results["decided"])]
        self._pending[tenant] = pending, times, stop
        # One whose transaction is yet to come waits for it however long. Another is given up in time.
        parts = (made, until), (early, NEVER)
        return [Judgments(self._judged.take(own), at) for own, at in parts if len(own)]

    def remaining(self) -> Iterator[Judgments]:
        for pending, _, start in self._pending.values():
            for at in range(start, len(pending), _AT_ONCE):
                yield Judgments(self._judged.take(pending[at : at + _AT_ONCE]), NEVER)


def subjects_of(judged: Batch, stream: Batch) -> Array:
    """For each judgment, the first row of the stream with its tenant and id, or -1."""
    hasher = IdHasher(b"")

    def keys(batch: Batch) -> Array:
        tenants = np.array([hasher.of("account", name) for name in batch.tenants], np.uint64)
        ids = hasher.of_batch(replace(batch, texts={"id": batch.texts["id"]}))["id"]
        return np.asarray(ids ^ tenants[batch.rows["tenant"]])

    if not len(judged) or not len(stream):
        return np.full(len(judged), -1)
    known, wanted = keys(stream), keys(judged)
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known[order], wanted).clip(max=len(order) - 1)]
    return np.where(known[found] == wanted, found, -1)
