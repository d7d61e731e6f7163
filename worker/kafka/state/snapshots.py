"""Writes one partition's snapshots a slice at a time, and deletes what no kept manifest needs."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from worker.engine import snapshot
from worker.engine.entries import ENGINE_VERSION
from worker.engine.snapshot import Snapshot, SnapshotError
from worker.kafka.client.cluster import Partition, now
from worker.kafka.client.outbox import Outbox
from worker.kafka.monitoring.logs import log
from worker.kafka.state.recovery import Recovered
from worker.kafka.state.topic import ManifestKey, chunk_key
from worker.settings.worker import SnapshotSettings

_SLICE_BYTES = 16 << 20


class _Kept(NamedTuple):
    at: int
    chunks: set[str]


class Snapshots:
    """Its books run ahead of the commit. That is safe, because a failed commit discards it."""

    def __init__(self, source: Partition, settings: SnapshotSettings, recovered: Recovered) -> None:
        self.rows = recovered.rows
        """How many transactions and judgments a restore would have to apply again."""
        self.urgent = False
        """Whether the last snapshot holds something that has been erased."""
        self._source = source
        self._settings = settings
        self._engine = recovered.engine
        self._chunks = set(recovered.stored.chunks)
        self._sound: set[str] = set()
        """The chunks restored from or written here. Any other might be damaged, and is not reused."""
        self._kept: dict[ManifestKey, _Kept] = {}
        self._unreadable: set[ManifestKey] = set()
        self._running: tuple[Snapshot, Iterator[tuple[str, bytes]]] | None = None
        self._finished: ManifestKey | None = None
        stored = recovered.stored
        for key, manifest in stored.manifests.items():
            try:
                self._kept[key] = _Kept(stored.times[key], snapshot.names(manifest, stored.chunks))
            except SnapshotError as error:
                log.warning("checkpoint unreadable", partition=source, offset=key.start, kind=error.kind)
                self._unreadable.add(key)
        self._at, self._start = now(), 0
        if stored.latest:
            self._at, self._sound = self._kept[stored.latest].at, set(self._kept[stored.latest].chunks)

    @property
    def running(self) -> bool:
        return self._running is not None

    @property
    def start(self) -> int:
        """The first log offset that a restore needs."""
        return max(self._kept).start if self._kept else 0

    def due(self, position: int) -> bool:
        settings = self._settings
        ripe = self.rows >= settings.rows or now() - self._at >= settings.every
        return position > self.start and (ripe or self.urgent)

    def begin(self, position: int) -> None:
        """Start a snapshot, in place of any running one. The engine has read the log up to `position`."""
        taking = Snapshot(self._engine, frozenset(self._sound))
        self._running = taking, taking.chunks()
        self.rows, self.urgent, self._at, self._start = 0, False, now(), position

    def write(self, outbox: Outbox, seconds: float, log_start: int, live: bool = False) -> None:
        """Put about `seconds` of it in the outbox. The manifest goes with the last slice."""
        assert self._running is not None
        taking, chunks = self._running
        # Live decisions wait for the slice that shares their commit. But copies must not stay long in memory.
        most = _SLICE_BYTES // (32 if live and taking.held <= _SLICE_BYTES else 1)
        deadline, size = time.monotonic() + seconds, 0
        for name, chunk in chunks:
            outbox.put("state", self._source.partition, chunk_key(name), chunk)
            self._chunks.add(name)
            self._sound.add(name)
            size += len(chunk)
            if size >= most or time.monotonic() >= deadline:
                return
        self._running = None
        self._seal(taking, outbox, log_start)

    def committed(self) -> None:
        if key := self._finished:
            log.info("snapshot written", partition=self._source, offset=key.start, checkpoint=key.checkpoint)
            self._finished = None

    def _seal(self, taking: Snapshot, outbox: Outbox, log_start: int) -> None:
        manifest, number = taking.manifest(), self._source.partition
        # A checkpoint is of use only while the log after it is whole.
        checkpoints = sorted(old for old in self._kept if old.checkpoint and old.start >= log_start)
        last = checkpoints[-1] if checkpoints else None
        checkpoint = (
            last is None
            or last.engine != ENGINE_VERSION
            or now() - self._kept[last].at >= self._settings.checkpoint_every
        )
        key = self._finished = ManifestKey(self._start, ENGINE_VERSION, checkpoint)
        older = checkpoints[::-1][: self._settings.checkpoints - checkpoint]
        kept = {old: self._kept[old] for old in older} | {key: _Kept(now(), set(taking.names))}
        outbox.put("state", number, key.encoded, manifest)
        for old in (self._kept.keys() | self._unreadable) - kept.keys():
            outbox.put("state", number, old.encoded, None)
        needed = set[str]().union(*(each.chunks for each in kept.values()))
        for name in self._chunks - needed:
            outbox.put("state", number, chunk_key(name), None)
        self._kept, self._chunks, self._unreadable = kept, needed, set()
        self._sound &= needed
