"""Committed records from one partition, from an offset that the caller chooses."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from worker.kafka.cluster import Cluster, Fetch, Partition
from worker.kafka.errors import Interrupted, TopicError

STEP_BYTES = 4 << 20
"""About the most that one read gives, once decompressed. It keeps a step far inside its timeout."""
STEP_RECORDS = 32_768

_ADVICE = {
    False: "Run `oddsmith topics --resume` to go on from the oldest record that is left",
    True: "To start afresh, delete the log and state topics and run `oddsmith topics`",
}
_value, _offset = attrgetter("value"), attrgetter("offset")


@dataclass(frozen=True, slots=True)
class Records:
    """Consecutive records, each with `offset`, `timestamp` in milliseconds, `key` and `value`."""

    items: list[Any]
    values: list[bytes | None]
    end: int
    """The offset to read next. Markers and aborted records take up offsets too."""
    more: bool
    """Whether the partition already held more."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def offsets(self) -> list[int]:
        return list(map(_offset, self.items))

    def split(self, count: int) -> tuple["Records", "Records | None"]:
        if count >= len(self):
            return self, None
        first = Records(self.items[:count], self.values[:count], self.items[count].offset, True)
        return first, Records(self.items[count:], self.values[count:], self.end, self.more)


class Reader:
    """It never jumps: an offset that the partition does not hold is an error."""

    def __init__(self, cluster: Cluster, source: Partition, position: int, *, internal: bool = True) -> None:
        self.cluster = cluster
        self.source = source
        self.position = position
        self._internal = internal
        self._batches: Iterator[tuple[list[Any], int]] | None = None
        self._end = position

    async def read(self, wait: float = 0) -> Records:
        """What is waiting, up to a step's worth. With nothing there, wait so many seconds for it."""
        if self._batches is None:
            fetch = await self.cluster.fetch(self.source, self.position, STEP_BYTES, wait)
            if fetch is None:
                raise await self._out_of_range()
            self._batches, self._end = _committed(fetch), fetch.end
        items: list[Any] = []
        values: list[bytes | None] = []
        size = 0
        for records, end in self._batches:
            if records and records[0].offset < self.position:
                records = [record for record in records if record.offset >= self.position]
            self.position = max(self.position, end)
            taken = list(map(_value, records))
            items += records
            values += taken
            size += sum(map(len, filter(None, taken)))
            if size >= STEP_BYTES or len(items) >= STEP_RECORDS:
                break
        else:
            self._batches = None
        return Records(items, values, self.position, self.position < self._end)

    async def until(self, end: int) -> AsyncIterator[Records]:
        """Every record before offset `end`."""
        while self.position < end:
            records = await self.read(wait=0.5)
            if records.end > end:
                records, _ = records.split(sum(offset < end for offset in records.offsets))
            yield records

    async def _out_of_range(self) -> Exception:
        start = (await self.cluster.starts([self.source]))[self.source]
        end = (await self.cluster.ends([self.source]))[self.source]
        if self.position < start:
            cause = f"offsets {self.position} to {start - 1} of {self.source} expired before they were read"
        elif self.position > end:
            cause = (
                f"{self.source} ends at {end}, before offset {self.position}: it was recreated or cut short"
            )
        else:
            return Interrupted(f"{self.source} changed its leader")
        return TopicError(f"{cause}. {_ADVICE[self._internal]}")


def _committed(fetch: Fetch) -> Iterator[tuple[list[Any], int]]:
    """Each batch's committed records, and the offset after it."""
    ahead = sorted(fetch.aborted, key=lambda transaction: -transaction[1])
    aborting = set()
    batches = MemoryRecords(fetch.batches)
    while batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise Interrupted("a batch of records failed its checksum")
        while ahead and ahead[-1][1] < batch.next_offset:
            aborting.add(ahead.pop()[0])
        if batch.is_control_batch:
            # Compaction can leave a control batch empty, and then it ends nothing.
            if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in batch):
                aborting.discard(batch.producer_id)
            yield [], batch.next_offset
        elif batch.is_transactional and batch.producer_id in aborting:
            yield [], batch.next_offset
        else:
            yield list(batch), batch.next_offset
