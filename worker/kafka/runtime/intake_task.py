"""Intake: parse and check one input partition, and route its rows to the log by tenant."""

from collections import deque
from functools import partial

from worker.engine.entries import Judgments, Transactions
from worker.kafka.client.cluster import Cluster, Partition, now
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader, Records
from worker.kafka.client.writer import Writer
from worker.kafka.runtime.partition_task import Context, PartitionTask
from worker.kafka.runtime.time_alignment import TimeAlignment
from worker.wire.batch import Batch, Origin
from worker.wire.incoming import Parsed, Parser
from worker.wire.outgoing import Messages

LEAD = 4
"""How many steps of one input partition may wait in the log. Ticks and fits queue behind them."""
_JUDGMENTS_PERIOD = 0.5
"""No decision waits for a judgment, and every commit holds up the readers of the log."""
_PARSED_AT_ONCE = 4096
"""Messages. The objects of many more would not fit the CPU's cache."""


class IntakeTask(PartitionTask):
    def __init__(self, source: Partition, context: Context, alignment: TimeAlignment) -> None:
        super().__init__(source, context)
        parser = Parser(self.settings.input, self.settings)
        judgments = source.topic == self.settings.topics.name("judgments")
        self._parse = parser.judgments if judgments else parser.transactions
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
        if self._leads():
            await self.group_offsets.refresh()
            return None
        waiting = self._waiting or await super().next_records(reader)
        if not waiting:
            return waiting
        count = await self._alignment.admit(self.source, waiting)
        if count == 0:
            self._waiting = waiting
            return None
        admitted, self._waiting = waiting.split(count)
        return admitted

    def process(self, records: Records | None, outbox: Outbox) -> None:
        if records is None:
            return
        rejected = [bad.rejected(self.source) for bad in records.bad]
        if records:
            batch, refused = self._read_all(records)
            outbox.route(self._entry(batch, now()))
            rejected = sorted(rejected + refused, key=lambda rejection: rejection.offset)
        if rejected:
            outbox.publish("rejected", Messages.of(rejected))

    def committed(self, written: dict[Partition, int]) -> None:
        log = self.settings.topics.name("log")
        self._recent.append({target: offset for target, offset in written.items() if target.topic == log})

    async def finish(self, writer: Writer) -> None:
        """Intake has no state to save."""

    def _read_all(self, records: Records) -> Parsed:
        parts: list[Parsed] = []
        rest: Records | None = records
        while rest:
            part, rest = rest.split(_PARSED_AT_ONCE)
            parts.append(self._parse(part.values, part.offsets, Origin(*self.source)))
        return Batch.concat([batch for batch, _ in parts]), [each for _, refused in parts for each in refused]

    def _leads(self) -> bool:
        oldest = self._recent[0] if len(self._recent) == LEAD else {}
        return any(self.group_offsets.positions[target] <= offset for target, offset in oldest.items())
