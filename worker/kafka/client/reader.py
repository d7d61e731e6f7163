"""Committed records from one partition, from an offset that the caller chooses."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from worker.kafka.client import record_batches
from worker.kafka.client.cluster import Cluster, Fetch, Partition
from worker.kafka.errors import Interrupted, TopicError, Unreadable
from worker.numeric import Array
from worker.wire.outgoing import Rejected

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


class BadBatch(NamedTuple):
    """Committed input that cannot be read."""

    first: int
    last: int
    cause: str

    def __str__(self) -> str:
        return f"the batch at offsets {self.first} to {self.last} cannot be read: {self.cause}"

    def rejected(self, source: Partition) -> Rejected:
        return Rejected(*source, self.first, None, "bad_batch", None, str(self), None)


@dataclass(frozen=True, slots=True)
class Records:
    """Consecutive records, as SPANs in `data`."""

    data: bytes
    spans: Array
    end: int
    """The offset to read next. Markers and aborted records take up offsets too."""
    more: bool
    """Whether the partition already held more."""
    bad: tuple[BadBatch, ...] = ()
    """The batches before `end` that were passed over. An internal topic gives none: it raises."""

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def offsets(self) -> Array:
        return self.spans["offset"]

    @property
    def values(self) -> list[bytes | None]:
        return self._column("value")

    @property
    def keys(self) -> list[bytes | None]:
        return self._column("key")

    def header(self, name: str) -> list[bytes | None]:
        found, data = np.full((len(self), 2), -1), np.frombuffer(self.data, np.uint8)
        record_batches.find_header(data, self.spans, np.frombuffer(name.encode(), np.uint8), found)
        return self._slices(*found.T)

    @property
    def items(self) -> list[Record]:
        times = self.spans["timestamp"].tolist()
        return list(map(Record, self.offsets.tolist(), times, self.keys, self.values))

    def split(self, count: int) -> tuple["Records", "Records | None"]:
        if count >= len(self):
            return self, None
        cut = int(self.offsets[count])
        before = tuple(batch for batch in self.bad if batch.first < cut)
        first = Records(self.data, self.spans[:count], cut, True, before)
        return first, replace(self, spans=self.spans[count:], bad=self.bad[len(before) :])

    def _column(self, name: str) -> list[bytes | None]:
        return self._slices(self.spans[name], self.spans[f"{name}_size"])

    def _slices(self, starts: Array, sizes: Array) -> list[bytes | None]:
        data, edges = self.data, zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        return [data[start:stop] if stop >= start else None for start, stop in edges]


class PartitionReader:
    """It never jumps: an offset that the partition does not hold is an error."""

    def __init__(self, cluster: Cluster, source: Partition, position: int, *, internal: bool = True) -> None:
        self.cluster = cluster
        self.source = source
        self.position = position
        self._internal = internal
        self._batches: Iterator[tuple[record_batches.Header, memoryview]] | None = None
        self._rest: Records | None = None
        self._end = position

    async def read(self, wait: float = 0, most: int = STEP_RECORDS) -> Records:
        """What is waiting, up to about `most` records. With nothing there, wait so many seconds for it."""
        records = self._rest or await self._whole_batches(wait, most)
        self._rest, starts = None, records.spans["value"]
        # Only far past the mark is a batch cut, because what is left of it makes a step of its own.
        if records and (len(records) > 2 * most or starts[-1] - starts[0] > 2 * STEP_BYTES):
            records, self._rest = records.split(
                min(most, int(np.searchsorted(starts, starts[0] + STEP_BYTES)))
            )
        self.position = records.end
        return records

    async def until(self, end: int) -> AsyncIterator[Records]:
        """Every record before offset `end`."""
        while self.position < end:
            records = await self.read(wait=0.5)
            if records.end > end:
                records, _ = records.split(int(np.searchsorted(records.offsets, end)))
            yield records

    async def _whole_batches(self, wait: float, most: int) -> Records:
        if self._batches is None:
            fetch = await self.cluster.fetch(self.source, self.position, STEP_BYTES, wait)
            if fetch is None:
                raise await self._out_of_range()
            self._batches, self._end = _committed(fetch), fetch.end or self._end
        bodies: list[_Body] = []
        bad, end, size, count = [], self.position, 0, 0
        for header, batch in self._batches:
            end = max(end, header.end)
            try:
                if batch and (body := record_batches.body(header, batch)):
                    bodies.append((header, body))
                    size, count = size + len(body), count + header.records
            except Unreadable as error:
                bad.append(self._refuse(header, error))
            # Finding a batch bad can take as long as a step.
            if size >= STEP_BYTES or count >= most or bad:
                break
        else:
            self._batches = None
        try:
            data, spans = record_batches.unpack(bodies)
        except Unreadable:
            data, spans = record_batches.unpack([body for body in bodies if self._sound(body, bad)])
        # A fetch gives whole batches, and the first may begin before the position.
        spans = spans[np.searchsorted(spans["offset"], self.position) :]
        return Records(data, spans, end, end < self._end, tuple(sorted(bad)))

    def _sound(self, body: _Body, bad: list[BadBatch]) -> bool:
        try:
            record_batches.unpack([body])
        except Unreadable as error:
            bad.append(self._refuse(body[0], error))
            return False
        return True

    def _refuse(self, header: record_batches.Header, error: Unreadable) -> BadBatch:
        batch = BadBatch(max(header.offset, self.position), header.end - 1, str(error))
        if self._internal:
            raise TopicError(f"in {self.source}, {batch}. Let only oddsmith write to this topic")
        return batch

    async def _out_of_range(self) -> Exception:
        start = (await self.cluster.starts([self.source]))[self.source]
        end = (await self.cluster.high_watermarks([self.source]))[self.source]
        if self.position < start:
            cause = f"offsets {self.position} to {start - 1} of {self.source} expired before they were read"
        elif self.position > end:
            cause = (
                f"{self.source} ends at {end}, before offset {self.position}: it was recreated or cut short"
            )
        else:
            return Interrupted(f"{self.source} changed its leader")
        return TopicError(f"{cause}. {_ADVICE[self._internal]}")


def _committed(fetch: Fetch) -> Iterator[tuple[record_batches.Header, memoryview]]:
    """Each batch's header, with its bytes if it is committed data."""
    ahead = sorted(fetch.aborted, key=lambda transaction: -transaction[1])
    aborting = set()
    for header, batch in record_batches.batches(fetch.batches):
        while ahead and ahead[-1][1] < header.end:
            aborting.add(ahead.pop()[0])
        aborted = header.transactional and header.producer in aborting
        if header.control and aborted:
            # Compaction can leave a control batch empty, and then it ends nothing.
            body = record_batches.body(header, batch)
            markers = Records(*record_batches.unpack([(header, body)]), header.end, False)
            if any(marker.key == _ABORT for marker in markers.items):
                aborting.discard(header.producer)
        elif header.control or aborted:
            record_batches.check(header, batch)
        yield header, batch[:0] if header.control or aborted else batch
