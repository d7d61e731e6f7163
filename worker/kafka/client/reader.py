"""Committed records from one partition, from an offset that the caller chooses."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from worker.kafka.client import record_batches
from worker.kafka.client.cluster import Cluster, Fetch, Partition
from worker.kafka.errors import Interrupted, TopicError
from worker.numeric import Array

STEP_BYTES = 4 << 20
"""About the most that one read gives, once decompressed. It keeps a step far inside its timeout."""
STEP_RECORDS = 32_768

_ADVICE = {
    False: "Run `oddsmith topics --resume` to go on from the oldest record that is left",
    True: "To start afresh, delete the log and state topics and run `oddsmith topics`",
}
_ABORT = b"\0\0\0\0"
"""The key of the marker that ends an aborted transaction."""

_Body = tuple[record_batches.Header, bytes | memoryview]


class Record(NamedTuple):
    offset: int
    timestamp: int
    """In milliseconds."""
    key: bytes | None
    value: bytes | None


@dataclass(frozen=True, slots=True)
class Records:
    """Consecutive records, as SPANs in `data`."""

    data: bytes
    spans: Array
    end: int
    """The offset to read next. Markers and aborted records take up offsets too."""
    more: bool
    """Whether the partition already held more."""

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def offsets(self) -> Array:
        return self.spans["offset"]

    @property
    def values(self) -> list[bytes | None]:
        return self._column("value")

    @property
    def items(self) -> list[Record]:
        times = self.spans["timestamp"].tolist()
        return list(map(Record, self.offsets.tolist(), times, self._column("key"), self.values))

    def split(self, count: int) -> tuple["Records", "Records | None"]:
        if count >= len(self):
            return self, None
        first = Records(self.data, self.spans[:count], int(self.offsets[count]), True)
        return first, Records(self.data, self.spans[count:], self.end, self.more)

    def _column(self, name: str) -> list[bytes | None]:
        data, starts, sizes = self.data, self.spans[name], self.spans[f"{name}_size"]
        edges = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        return [data[start:stop] if stop >= start else None for start, stop in edges]


class PartitionReader:
    """It never jumps: an offset that the partition does not hold is an error."""

    def __init__(self, cluster: Cluster, source: Partition, position: int, *, internal: bool = True) -> None:
        self.cluster = cluster
        self.source = source
        self.position = position
        self._internal = internal
        self._batches: Iterator[_Body] | None = None
        self._end = position

    async def read(self, wait: float = 0) -> Records:
        """What is waiting, up to a step's worth. With nothing there, wait so many seconds for it."""
        if self._batches is None:
            fetch = await self.cluster.fetch(self.source, self.position, STEP_BYTES, wait)
            if fetch is None:
                raise await self._out_of_range()
            self._batches, self._end = _committed(fetch), fetch.end
        first, bodies, size, count = self.position, [], 0, 0
        for header, body in self._batches:
            self.position = max(self.position, header.end)
            if body:
                bodies.append((header, body))
                size, count = size + len(body), count + header.records
            if size >= STEP_BYTES or count >= STEP_RECORDS:
                break
        else:
            self._batches = None
        data, spans = record_batches.unpack(bodies)
        # A fetch gives whole batches, and the first may begin before the position.
        spans = spans[np.searchsorted(spans["offset"], first) :]
        return Records(data, spans, self.position, self.position < self._end)

    async def until(self, end: int) -> AsyncIterator[Records]:
        """Every record before offset `end`."""
        while self.position < end:
            records = await self.read(wait=0.5)
            if records.end > end:
                records, _ = records.split(int(np.searchsorted(records.offsets, end)))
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


def _committed(fetch: Fetch) -> Iterator[_Body]:
    """Each batch's header, with its records if they are committed data."""
    ahead = sorted(fetch.aborted, key=lambda transaction: -transaction[1])
    aborting = set()
    for header, batch in record_batches.batches(fetch.batches):
        while ahead and ahead[-1][1] < header.end:
            aborting.add(ahead.pop()[0])
        body, aborted = (
            record_batches.body(header, batch),
            header.transactional and header.producer in aborting,
        )
        if header.control and aborted:
            # Compaction can leave a control batch empty, and then it ends nothing.
            markers = Records(*record_batches.unpack([(header, body)]), header.end, False)
            if any(marker.key == _ABORT for marker in markers.items):
                aborting.discard(header.producer)
        yield header, b"" if header.control or aborted else body
