"""Works out where the group was, after Kafka has lost its offsets.

A step commits its outputs together with its offset. So from the last bookmark on, an input record was read
if it is in the log or in `rejected`, and a log entry was applied if its messages were published.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from worker.engine import entries
from worker.engine.entries import ENGINE_VERSION, Entry, Judgments, Refit, Tick, Transactions
from worker.engine.snapshot import describe
from worker.kafka.client.cluster import Cluster, Partition
from worker.kafka.client.reader import PartitionReader, Record
from worker.kafka.client.topology import INPUTS, OUTPUTS, Topology
from worker.kafka.client.writer import Writer
from worker.kafka.state.bookmarks import Bookmark
from worker.kafka.state.recovery import Recovered, blaming, recover
from worker.kafka.state.topic import Stored
from worker.settings.worker import Role

_SLACK_MS = 600_000
"""For the workers' clocks, and for how old a worker's view of the others' offsets can be."""


class _Subject(msgspec.Struct, frozen=True, gc=False):
    """What a message is about, without what another engine version would give differently."""

    tenant: str | None
    id: str | None = None
    time: str | None = None
    sequence: int | None = None
    source: str | None = None
    partition: int | None = None
    offset: int | None = None


_subject = msgspec.json.Decoder(_Subject).decode


def _key(role: Role, message: bytes) -> int:
    """A fit comes whole from the log, so its bytes are the same under every engine."""
    return hash((role, message if role == "fits" else _subject(message)))


class _Progress(NamedTuple):
    """An input partition had been read up to `position` at this time, in milliseconds."""

    position: int
    timestamp: int


async def find_offsets(cluster: Cluster, topology: Topology) -> tuple[dict[Partition, int], int]:
    """Each input and log partition's next offset, and how many transactions may be decided twice."""
    for source in topology.partitions(*INPUTS, "log"):
        # Until its last owner is fenced, a step may still commit.
        async with Writer(cluster, topology.topics.group, f"{source.topic}-{source.partition}"):
            pass
    offsets, bookmarks, doubtful = {}, [], 0
    for source in topology.partitions("log"):
        floor, bookmark = await _floor(cluster, topology, source)
        offsets[source], own = await _applied(cluster, topology, source, floor, bookmark)
        doubtful += own
        bookmarks += [bookmark] if bookmark else []
    return await _taken_in(cluster, topology, bookmarks) | offsets, doubtful


async def _floor(cluster: Cluster, topology: Topology, log: Partition) -> tuple[int, Bookmark | None]:
    """The offset that the state topic vouches for, and its bookmark."""
    stored = await Stored.read(cluster, topology.partition("state", log.partition))
    last, bookmark = stored.latest, Bookmark.of(stored)
    floor = max(last.start, describe(stored.manifests[last]).settled + 1) if last else 0
    return max(floor, bookmark.positions.get(log, 0) if bookmark else 0), bookmark


async def _applied(
    cluster: Cluster, topology: Topology, log: Partition, floor: int, bookmark: Bookmark | None
) -> tuple[int, int]:
    """The offset after the last entry that was published, and the later rows whose decisions may be gone."""
    if (first := await anext(_records(cluster, log, floor), None)) is None:
        return floor, 0
    since = bookmark.timestamp + 1 if bookmark else first.timestamp - _SLACK_MS
    published = Counter[int]()
    for role in OUTPUTS:
        async for message in _published(cluster, topology, role, since):
            with suppress(msgspec.DecodeError):  # not one of ours
                published[_key(role, message)] += 1
    recovered = await recover(cluster, topology, log.partition, floor)
    position, undecided = floor, 0
    async for record in _records(cluster, log, max(floor, recovered.engine.offset + 1)):
        with blaming(log, record.offset):
            entry = entries.read(record.offset, record.value or b"", recovered.stored.skips)
            made, found = list(_made(recovered, record.offset, entry)), False
        for key in made:
            if published[key]:
                published[key] -= 1
                found = True
        # Another engine version may have given up a judgment at an earlier tick than this one does.
        if found and not (undecided and isinstance(entry, Tick)):
            position, undecided = record.offset + 1, 0
        elif isinstance(entry, Transactions):
            undecided += len(entry.batch)
    decisions = topology.partitions("decisions")
    starts, kept = await cluster.starts(decisions), await cluster.offsets_at(decisions, since)
    expired = any(start and kept.get(source, start) == start for source, start in starts.items())
    return position, undecided * expired


def _made(recovered: Recovered, offset: int, entry: Entry) -> Iterator[int]:
    if isinstance(entry, Refit) and recovered.version != ENGINE_VERSION:
        yield _key("fits", entry.fit)  # it fits scores that another engine gave, so it is not applied
        return
    outputs = recovered.engine.apply(offset, entry)
    for role in OUTPUTS:
        if messages := getattr(outputs, role):
            yield from (_key(role, line) for line in messages.lines.data.splitlines())


async def _taken_in(cluster: Cluster, topology: Topology, bookmarks: list[Bookmark]) -> dict[Partition, int]:
    since = max((each.timestamp - _SLACK_MS for each in bookmarks), default=0)
    progress = defaultdict[tuple[str, int | None], list[_Progress]](list)
    for bookmark in bookmarks:
        for source, position in bookmark.positions.items():
            progress[source].append(_Progress(position, bookmark.timestamp))
    for log, start in (await cluster.offsets_at(topology.partitions("log"), since)).items():
        async for record in _records(cluster, log, start):
            if isinstance(entry := entries.decode(record.value or b""), Transactions | Judgments):
                rows = entry.batch.rows
                for code in np.unique(rows["origin"]).tolist():
                    last = int(rows["offset"][rows["origin"] == code].max())
                    progress[entry.batch.origins[code]].append(_Progress(last + 1, record.timestamp))
    rejected = set()
    async for message in _published(cluster, topology, "rejected", since):
        with suppress(msgspec.DecodeError):
            subject = _subject(message)
            rejected.add((subject.source, subject.partition, subject.offset))
    inputs, offsets = topology.partitions(*INPUTS), {}
    starts, ends = await cluster.starts(inputs), await cluster.high_watermarks(inputs)
    for source in inputs:
        position = starts[source]
        if oldest := await anext(_records(cluster, source, position), None):
            # What was read before the oldest record was made, or past the end, was of an earlier topic.
            own = (each.position for each in progress[source] if each.timestamp >= oldest.timestamp)
            position = max([position, *(each for each in own if each <= ends[source])])
        async for record in _records(cluster, source, position):
            if (*source, record.offset) not in rejected:
                break
            position = record.offset + 1
        offsets[source] = position
    return offsets


async def _published(cluster: Cluster, topology: Topology, role: Role, since: int) -> AsyncIterator[bytes]:
    for source, start in (await cluster.offsets_at(topology.partitions(role), since)).items():
        async for record in _records(cluster, source, start):
            yield record.value or b""


async def _records(cluster: Cluster, source: Partition, start: int) -> AsyncIterator[Record]:
    async for records in PartitionReader(cluster, source, start).until(
        (await cluster.ends([source]))[source]
    ):
        for record in records.items:
            yield record
