"""The life of one assigned partition: take it, then step it, a Kafka transaction at a time."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, NamedTuple

from worker.kafka.client.cluster import Cluster, Partition
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import STEP_RECORDS, PartitionReader, Records
from worker.kafka.client.throttle import Throttle
from worker.kafka.client.writer import Writer
from worker.kafka.errors import Interrupted
from worker.kafka.monitoring import metrics
from worker.kafka.monitoring.logs import log
from worker.kafka.runtime.group_offsets import GroupOffsets
from worker.settings import Settings
from worker.settings.worker import ROLES

Step = Callable[[], Awaitable[None]]


class Context(NamedTuple):
    """What the worker gives each of its tasks."""

    settings: Settings
    group_offsets: GroupOffsets
    settled: asyncio.Event
    """Clear during a rebalance."""
    perform: Callable[[Step], Awaitable[None]]
    """Has an agent run a step."""


class PartitionTask(ABC):
    """Intake and scoring differ only in what they make of the records."""

    internal = False
    period = 0.025
    """Seconds from one step to the next when keeping up. Any shorter, and the time goes on commits.

    Steps begin on its multiples. An open transaction holds back the log, so they are best open together.
    """

    def __init__(self, source: Partition, context: Context) -> None:
        self.source = source
        self.settings, self.group_offsets, self._settled, self._perform = context
        self.role = next(role for role in ROLES if self.settings.topics.name(role) == source.topic)
        self.position = 0
        """The committed offset."""
        self.phase: Literal["taking", "running", "ended"] = "taking"
        self._beaten = time.monotonic()
        self._throttles: list[Throttle] = []
        self._most = STEP_RECORDS
        """Records in a step. Fewer under a quota, so that their outputs are written within the timeout."""
        self._failing = False
        self._leaving = self._saving = False
        self._wake = asyncio.Event()
        self._reading: asyncio.Task[Records] | None = None
        self._tenure: asyncio.Task[None] | None = None

    @property
    def progressed(self) -> float:
        """When it last did some work, found that there was none, or waited as a broker's quota told it to."""
        excused = [] if self._failing else [throttle.until for throttle in self._throttles]
        return min(time.monotonic(), max([self._beaten, *excused]))

    async def run(self) -> None:
        """Returns after `leave`. Raises what taking the partition again cannot mend."""
        try:
            while not self._leaving:
                self._tenure = asyncio.create_task(self._hold())
                await asyncio.wait([self._tenure])
                try:
                    if not self._tenure.cancelled():
                        self._tenure.result()
                except Interrupted as error:
                    self._beaten, self._failing = self.progressed, True
                    metrics.INTERRUPTIONS.inc()
                    log.warning("partition interrupted", partition=self.source, cause=error)
        finally:
            self.phase = "ended"

    def leave(self, *, save: bool) -> None:
        """End after the running step. Only a worker that still owns the partition can `save` its state."""
        self._leaving, self._saving = True, save
        self._wake.set()
        if self._tenure and self.phase == "taking":
            self._tenure.cancel()

    def beat(self) -> None:
        """Tell the watchdog of progress. Taking a partition over and over is none."""
        if not self._failing:
            self._beaten = time.monotonic()

    @abstractmethod
    async def recover(self, cluster: Cluster, writer: Writer) -> None:
        """Build the state that goes with `position`."""

    @abstractmethod
    def discard(self) -> None:
        """Drop all state: it may be ahead of what was committed."""

    @abstractmethod
    def process(self, records: Records | None, outbox: Outbox) -> None:
        """Step 1: put in the outbox all that the records cause."""

    @abstractmethod
    def committed(self, written: dict[Partition, int]) -> None:
        """The step is durable, and went to these offsets."""

    @abstractmethod
    async def finish(self, writer: Writer) -> None:
        """Save the state: the worker is shutting down."""

    async def next_records(self, reader: PartitionReader) -> Records | None:
        """The next step's input. None when woken for another reason."""
        self._reading = self._reading or self._read(reader)
        await self._wake.wait()
        self._wake.clear()
        if not self._reading.done():
            return None
        records = self._reading.result()
        self._reading = self._read(reader) if records.more else None
        return records

    async def pause(self, records: Records | None) -> None:
        """After a step that left nothing waiting."""
        await asyncio.sleep(-time.time() % self.period if records else 0)

    async def _hold(self) -> None:
        if self._failing:
            # Long enough for a heartbeat to tell whether the partition is still ours.
            await asyncio.sleep(self.settings.kafka.session_timeout.seconds / 5)
            await self._settled.wait()
        began, group = time.monotonic(), self.settings.topics.group
        try:
            async with (
                self.group_offsets.cluster.another() as cluster,
                Writer(cluster, group, f"{self.source.topic}-{self.source.partition}") as writer,
            ):
                self._throttles = [cluster.throttle, writer.throttle, self.group_offsets.cluster.throttle]
                # Only now that the last owner is fenced is the committed offset final.
                committed = await cluster.committed(group, [self.source], stable=True)
                await self.group_offsets.topology.positions(cluster)  # it refuses offsets that were lost
                self.position = committed.get(self.source, 0)
                await self.recover(cluster, writer)
                self.phase = "running"
                seconds = round(time.monotonic() - began, 3)
                if self.internal:
                    metrics.RESTORE.labels(self.source.partition).set(seconds)
                log.info("partition taken", partition=self.source, offset=self.position, seconds=seconds)
                await self._steps(
                    PartitionReader(cluster, self.source, self.position, internal=self.internal), writer
                )
        finally:
            self.phase = "taking"
            self.discard()

    async def _steps(self, reader: PartitionReader, writer: Writer) -> None:
        try:
            while not self._leaving:
                records = await self.next_records(reader)
                await self._perform(partial(self._step, records, writer))
                if records is None or (records and not records.more):
                    await self.pause(records)
        finally:
            if self._reading:
                self._reading.cancel()
                self._reading = None
        if self._saving:
            await self.finish(writer)

    async def _step(self, records: Records | None, writer: Writer) -> None:
        outbox = Outbox(self.group_offsets.topology)
        self.process(records, outbox)
        end = self.position if records is None else records.end
        if outbox or end > self.position:
            began = max(time.monotonic(), writer.throttle.until)
            try:
                written = await writer.commit(outbox, {self.source: end})
            finally:
                if records:
                    self._resize(
                        len(records), time.monotonic() - began if writer.throttle.until > began else 0
                    )
            self.position = end
            self.group_offsets.advance(self.source, end)
            self.committed(written)
            metrics.count_step(self.role, records, outbox)
        if records is not None:
            self._failing = False
        self.beat()

    def _resize(self, count: int, throttled: float) -> None:
        """Aim at throttled commits that take a third of the transaction timeout at most."""
        aim = self.settings.kafka.transaction_timeout.seconds / 3
        most = int(count * aim / throttled / 2) if throttled > aim else 2 * self._most
        self._most = min(max(1, most), STEP_RECORDS)

    def _read(self, reader: PartitionReader) -> asyncio.Task[Records]:
        kafka = self.settings.kafka
        wait = min(kafka.transaction_timeout, kafka.stall_timeout) / 4e6
        task = asyncio.create_task(reader.read(wait, self._most))
        task.add_done_callback(lambda _: self._wake.set())
        return task
