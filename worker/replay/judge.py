"""Hands a replay its judgments as they fall due: from a file, or from labels for what was decided."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from worker.engine.entries import Judgments
from worker.engine.outputs import Scored
from worker.engine.state.id_hashing import IdHasher
from worker.numeric import Array
from worker.settings.duration import NEVER
from worker.wire.batch import Batch

RESULT = np.dtype(
    [
        ("score", "f4"),
        ("ranking", "f4"),
        ("probability", "f4"),
        ("alert", "?"),
        ("queue", "u1"),
        ("sampled", "?"),
        ("decided", "?"),
    ]
)
"""`queue` indexes QUEUES, and says why an alert is one."""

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
        self.results["queue"][rows] = scored.records["alert"][scored.accepted]
        self.results["decided"][rows] = True

    def labels(self) -> Array:
        """For each row of the stream, the label of its latest judgment. An outcome outranks a review."""
        judged, labels = self._judged.rows, np.zeros(len(self.results), np.uint8)
        order = np.lexsort((judged["time"], judged["outcome"]))
        order = order[self._subjects[order] >= 0]
        labels[self._subjects[order]] = judged["label"][order]
        return labels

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


def keys_of(batch: Batch, field: str) -> Array:
    """For each row, a hash of its tenant and one of its identifiers."""
    if not len(batch):
        return np.zeros(0, np.uint64)
    hasher = IdHasher(b"")
    tenants = np.array([hasher.of("account", name) for name in batch.tenants], np.uint64)
    hashes = hasher.of_batch(replace(batch, texts={field: batch.texts[field]}))[field]
    return np.asarray(hashes ^ tenants[batch.rows["tenant"]])


def subjects_of(judged: Batch, stream: Batch) -> Array:
    """For each judgment, the first row of the stream with its tenant and id, or -1."""
    if not len(judged) or not len(stream):
        return np.full(len(judged), -1)
    known, wanted = keys_of(stream, "id"), keys_of(judged, "id")
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known[order], wanted).clip(max=len(order) - 1)]
    return np.where(known[found] == wanted, found, -1)
