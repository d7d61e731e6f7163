"""Scoring: apply one log partition to its engine, and publish what comes out."""

import asyncio
import time
import weakref
from dataclasses import dataclass, field
from typing import Literal

from worker.engine import entries
from worker.engine.core import Engine
from worker.engine.entries import ENGINE_VERSION, Configure, Entry, Forget, Refit, Tick, Upgrade
from worker.engine.status import TenantStatus
from worker.kafka.client.cluster import Cluster, Partition, now
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import STEP_RECORDS, Record, Records
from worker.kafka.client.topology import INPUTS
from worker.kafka.client.writer import Writer
from worker.kafka.errors import Interrupted
from worker.kafka.monitoring.logs import log
from worker.kafka.runtime.partition_task import Context, PartitionTask
from worker.kafka.runtime.refit_pool import Job, RefitPool
from worker.kafka.state.bookmarks import Bookmarks
from worker.kafka.state.recovery import EntryError, blaming, recover, rows_of
from worker.kafka.state.requests import restore_requests
from worker.kafka.state.snapshots import Snapshots
from worker.kafka.state.statuses import StatusWriter
from worker.refit.evidence import Evidence, freeze
from worker.refit.run import failed

Timer = Literal["roll", "refit"]

_SLICE_SECONDS = 0.01
_LAST_SLICE_SECONDS = 0.5
_REST_SECONDS = 0.005
"""After a step with no input, so that slices of a snapshot leave the broker time for the rest."""
_GATHER_SECONDS, _LOOK_SECONDS, _BUSY = 0.5, 0.02, 0.3
"""On a backlog, the log may fill for so long, while at each look the worker was busy for this share."""


@dataclass
class _State:
    """All that is dropped together when a commit fails."""

    engine: Engine
    snapshots: Snapshots
    statuses: StatusWriter
    skips: set[int]
    refitting: set[str] = field(default_factory=set)
    """Tenants whose refit is waiting, running or on its way through the log."""
    ticks: dict[Timer, Tick] = field(default_factory=dict)
    refits: list[bytes] = field(default_factory=list)


class ScoringTask(PartitionTask):
    internal = True
    period = 0.002  # intake sets the pace

    def __init__(self, source: Partition, context: Context, refits: RefitPool) -> None:
        super().__init__(source, context)
        self._refits = refits
        self._state: _State | None = None
        self._suspect = -1
        """Up to this offset, entries are applied one by one, to find the one that failed."""
        self._bookmarks = Bookmarks(source)

    @property
    def statuses(self) -> list[TenantStatus]:
        """As of the last `refresh_statuses`."""
        return self._state.statuses.latest.tenants if self._state else []

    async def refresh_statuses(self, every: float) -> float:
        """If the log has moved on, have the next step write them. Gives the seconds of CPU that it took."""
        if not self._state or self._leaving or self._state.statuses.latest.position == self.position:
            return 0
        spent = await self._state.statuses.refresh(self.position, every)
        self._wake.set()
        return spent

    def tick(self, timer: Timer) -> None:
        """Have the next step append a tick to the log."""
        if self._state:
            watermarks = self.group_offsets.watermarks
            self._state.ticks[timer] = Tick(
                timer, now(), watermarks.get("transactions"), watermarks.get("judgments")
            )
            self._wake.set()

    async def recover(self, cluster: Cluster, writer: Writer) -> None:
        number = self.source.partition
        recovered = await recover(cluster, self.group_offsets.topology, number, self.position, self.beat)
        # With no snapshot yet, recovery has read the genesis, whatever the committed offset.
        self.position = max(self.position, recovered.engine.offset + 1)
        snapshots = Snapshots(self.source, self.settings.snapshot, recovered)
        if recovered.version != ENGINE_VERSION:
            await restore_requests(cluster, self.group_offsets.topology, recovered, self.beat)
            await self._snapshot(snapshots, writer, Upgrade(ENGINE_VERSION, since=self.position))
            log.info("engine upgraded", partition=self.source, old=recovered.version, new=ENGINE_VERSION)
        self._state = _State(
            recovered.engine, snapshots, StatusWriter(number, recovered.engine), recovered.stored.skips
        )
        self._compare_settings(recovered.engine)

    def discard(self) -> None:
        self._state, self._bookmarks = None, Bookmarks(self.source)

    def process(self, records: Records | None, outbox: Outbox) -> None:
        state, began = self._state, time.monotonic()
        assert state is not None
        if records:
            self._apply_all(state, records.items, outbox)
        for refit in state.refits:
            outbox.put("log", self.source.partition, None, refit)
        for tick in state.ticks.values():
            outbox.append(self.source.partition, tick)
        state.refits.clear()
        state.ticks.clear()
        snapshots = state.snapshots
        end = self.position if records is None else records.end
        if not snapshots.running and (self._exposed(snapshots, end) or snapshots.due(end)):
            snapshots.begin(end)
        if snapshots.running:
            # On a backlog steps are long, and so are slices, or the snapshot would never end.
            seconds = max(_SLICE_SECONDS, (time.monotonic() - began) / 2)
            snapshots.write(outbox, seconds, self._log_start, live=records is None or not records.more)
            self._wake.set()
        state.statuses.write(outbox)
        self._bookmarks.write(outbox, end, self.group_offsets.positions)

    def committed(self, written: dict[Partition, int]) -> None:
        assert self._state is not None
        self._state.snapshots.committed()

    async def finish(self, writer: Writer) -> None:
        assert self._state is not None
        if self.position > self._state.snapshots.start:
            await self._snapshot(self._state.snapshots, writer)
        await self._state.statuses.refresh(self.position, None)
        self._state.statuses.write(outbox := Outbox(self.group_offsets.topology))
        await writer.commit(outbox, {})

    async def pause(self, records: Records | None) -> None:
        """A visit to a tenant costs as much as twenty rows, so a backlog goes quicker in long steps."""
        await (super().pause(records) if records else asyncio.sleep(_REST_SECONDS))
        deadline, sources = (
            time.monotonic() + _GATHER_SECONDS,
            self.group_offsets.topology.partitions(*INPUTS),
        )
        while time.monotonic() < deadline and sum(map(self.group_offsets.backlog, sources)) > STEP_RECORDS:
            worked = time.thread_time()
            await asyncio.sleep(_LOOK_SECONDS)
            if time.thread_time() - worked < _BUSY * _LOOK_SECONDS:
                return

    def _apply_all(self, state: _State, records: list[Record], outbox: Outbox) -> None:
        def read(record: Record) -> tuple[int, Entry]:
            with blaming(self.source, record.offset):
                return record.offset, entries.read(record.offset, record.value or b"", state.skips)

        logged, careful = list(map(read, records)), records[0].offset <= self._suspect
        try:
            for offset, entry in logged if careful else entries.merged(logged):
                with blaming(self.source, offset):
                    self._apply(state, offset, entry, outbox)
        except EntryError as error:
            if careful:
                raise
            self._suspect = error.offset
            log.error("entry failed", error.__cause__, partition=self.source)
            raise Interrupted(f"an entry up to offset {error.offset} failed") from None

    def _apply(self, state: _State, offset: int, entry: Entry, outbox: Outbox) -> None:
        outputs = state.engine.apply(offset, entry)
        outbox.publish("decisions", outputs.decisions)
        outbox.publish("reviews", outputs.reviews)
        outbox.publish("fits", outputs.fits)
        outbox.publish("rejected", outputs.rejected)
        state.snapshots.rows += rows_of(entry)
        if isinstance(entry, Refit):
            state.refitting.discard(entry.tenant)
        elif isinstance(entry, Forget):
            state.snapshots.urgent = True
        elif isinstance(entry, Configure):
            log.info("settings applied", partition=self.source, offset=offset)
            self._compare_settings(state.engine)
        for tenant in outputs.due:
            if tenant not in state.refitting:
                state.refitting.add(tenant)
                self._refits.submit(self._job(weakref.ref(state), tenant))

    def _job(self, asker: "weakref.ref[_State]", tenant: str) -> Job:
        """A refit that is called off, and keeps no engine alive, once its state has been discarded."""

        def evidence() -> Evidence | None:
            state = asker()
            if state and state is self._state and tenant in state.engine.tenants:
                return freeze(state.engine.tenants[tenant], state.engine.offset)
            return None

        def done(entry: bytes | Exception | None) -> None:
            if not (state := asker()):
                return
            if isinstance(entry, Exception) and tenant in state.engine.tenants:
                entry = entries.encode(failed(state.engine.tenants[tenant], state.engine.offset, entry))
            if isinstance(entry, bytes):
                state.refits.append(entry)
                self._wake.set()
            else:
                state.refitting.discard(tenant)

        return Job(tenant, evidence, done)

    async def _snapshot(self, snapshots: Snapshots, writer: Writer, upgrade: Upgrade | None = None) -> None:
        """A whole snapshot with nothing applied meanwhile, so that a restore needs no entry again."""
        snapshots.begin(self.position)
        while snapshots.running:
            outbox = Outbox(self.group_offsets.topology)
            snapshots.write(outbox, _LAST_SLICE_SECONDS, self._log_start)
            if upgrade and not snapshots.running:
                outbox.append(self.source.partition, upgrade)
            self._bookmarks.write(outbox, self.position, self.group_offsets.positions)
            await writer.commit(outbox, {self.source: self.position})
            snapshots.committed()
            self.beat()

    @property
    def _log_start(self) -> int:
        return self.group_offsets.log_starts.get(self.source, 0)

    def _exposed(self, snapshots: Snapshots, position: int) -> bool:
        """Whether entries that a restore needs have expired, so that only this process has their effect."""
        exposed = snapshots.start < self._log_start <= position
        if exposed:
            advice = "keep the log for much longer than snapshot.every"
            log.error("log expired ahead of the last snapshot", partition=self.source, advice=advice)
        return exposed

    def _compare_settings(self, engine: Engine) -> None:
        if differences := self.settings.differences(engine.settings):
            log.warning(
                "engine settings differ from the log's, which hold",
                partition=self.source,
                settings={
                    key: {"worker": ours, "log": theirs} for key, (ours, theirs) in differences.items()
                },
                advice="change them with `oddsmith apply`",
            )
