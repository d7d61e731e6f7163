"""Intake: parse and check one input partition, and route its rows to the log by tenant."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from worker.engine import entries
from worker.engine.entries import Entry, Judgments, Transactions
from worker.kafka.client.cluster import Cluster, Partition, now
from worker.kafka.client.outbox import BATCH_BYTES, Outbox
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
        parser = Parser(self.settings.input)
        judgments = source.topic == self.settings.topics.name("judgments")
        self._parse = parser.judgments if judgments else parser.transactions
        self._entry = Judgments if judgments else Transactions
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
        if records:
            batch, rejected = self._read_all(records)
            at = now()
            route(batch, lambda part: self._entry(part, at), outbox)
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


def route(batch: Batch, entry: Callable[[Batch], Entry], outbox: Outbox) -> None:
    """Append each row to its tenant's partition of the log, in entries that the broker will accept."""
    numbers = outbox.topology.route("log", batch.tenants)[batch.rows["tenant"]]
    for number in np.flatnonzero(np.bincount(numbers)).tolist():
        rows = np.flatnonzero(numbers == number)
        for value in _encoded(batch if len(rows) == len(batch) else batch.take(rows), entry):
            outbox.put("log", number, None, value)


def _encoded(batch: Batch, entry: Callable[[Batch], Entry]) -> Iterator[bytes]:
    size = batch.rows.nbytes + sum(len(lines.data) for lines in batch.texts.values())
    size += sum(4 * len(tenant) + 5 for tenant in batch.tenants)
    if size <= BATCH_BYTES or len(batch) == 1:
        yield entries.encode(entry(batch))
        return
    for rows in np.array_split(np.arange(len(batch)), min(len(batch), size // BATCH_BYTES + 1)):
        yield from _encoded(batch.take(rows), entry)
