"""Intake: parse and check one input partition, and route its rows to the log by tenant."""

import asyncio
from collections import deque
from functools import partial

from worker.engine.entries import Judgments, Transactions
from worker.kafka.client.cluster import Cluster, Partition, now
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader, Records
from worker.kafka.client.writer import Writer
from worker.kafka.input import Input
from worker.kafka.monitoring import metrics
from worker.kafka.monitoring.logs import log
from worker.kafka.runtime.partition_task import Context, PartitionTask
from worker.kafka.runtime.time_alignment import TimeAlignment
from worker.registry.client import Registry, Unavailable
from worker.wire.outgoing import Messages

LEAD = 8
"""How many steps of one input partition may wait in the log. Ticks and fits queue behind them."""
_JUDGMENTS_PERIOD = 0.5
"""No decision waits for a judgment, and every commit holds up the readers of the log."""
_REGISTRY_PAUSE = 1.0


class IntakeTask(PartitionTask):
    def __init__(
        self, source: Partition, context: Context, alignment: TimeAlignment, registry: Registry | None
    ) -> None:
        super().__init__(source, context)
        self._input, self._paused, self._filtered = Input(source, self.settings, registry), "", 0
        judgments = source.topic == self.settings.topics.name("judgments")
        self._entry = Judgments if judgments else partial(Transactions, disorder=alignment.disorder)
        if judgments:
            self.period = _JUDGMENTS_PERIOD
        self._alignment = alignment
        self._waiting: Records | None = None
        self._recent: deque[dict[Partition, int]] = deque(maxlen=LEAD)

    async def recover(self, cluster: Cluster, writer: Writer) -> None:
        await self.group_offsets.refresh()

    def discard(self) -> None:
        self._waiting = None

    async def next_records(self, reader: PartitionReader) -> Records | None:
        if behind := self._logs_behind():
            await self.group_offsets.wait_for(behind)
            return None
        waiting = self._waiting or await super().next_records(reader)
        if not waiting:
            return waiting
        count = await self._alignment.admit(self.source, waiting, fresh=not self._waiting)
        self._waiting = waiting
        if count == 0 or not await self._is_prepared(waiting.split(count)[0]):
            return None
        admitted, self._waiting = waiting.split(count)
        return admitted

    def process(self, records: Records | None, outbox: Outbox) -> None:
        self._filtered = 0
        if records is None or not (records or records.bad):
            return
        batch, rejected, self._filtered = self._input.read(records)
        outbox.route(self._entry(batch, now()))
        if rejected:
            outbox.publish("rejected", Messages.of(rejected))

    def committed(self, written: dict[Partition, int]) -> None:
        metrics.FILTERED.labels(self.role).inc(self._filtered)
        topic = self.settings.topics.name("log")
        self._recent.append({target: offset for target, offset in written.items() if target.topic == topic})

    async def finish(self, writer: Writer) -> None:
        """Intake has no state to save."""

    async def _is_prepared(self, records: Records) -> bool:
        """While the registry cannot answer, the partition waits and nothing is rejected."""
        try:
            await self._input.prepare(records)
        except Unavailable as error:
            metrics.REGISTRY_FAILURES.inc()
            if self._paused != str(error):
                log.warning("waiting for the schema registry", partition=self.source, cause=error)
            self._paused = str(error)
            await asyncio.sleep(_REGISTRY_PAUSE)
            return False
        self._paused = ""
        return True

    def _logs_behind(self) -> list[Partition]:
        oldest = self._recent[0] if len(self._recent) == LEAD else {}
        return [each for each, offset in oldest.items() if self.group_offsets.positions[each] <= offset]
