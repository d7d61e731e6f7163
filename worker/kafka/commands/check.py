"""The latest records of an input topic, read as intake would read them, with no group and no commit."""

from worker.kafka.client.cluster import connect
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import Topology
from worker.kafka.errors import TopicError
from worker.kafka.input import Input
from worker.registry.client import Registry
from worker.settings import Settings
from worker.settings.worker import Role
from worker.wire.batch import Batch
from worker.wire.outgoing import Rejected

_OFFSETS = 2500
"""From the end of each partition."""


async def peek(settings: Settings, role: Role) -> tuple[Batch, list[Rejected], int]:
    """The good rows, the rejections, and how many records a filter passed over."""
    parts, registry = [], Registry.of(settings)
    async with connect(settings.kafka) as cluster:
        sources = (await Topology.read(cluster, settings.topics, [role])).partitions(role)
        starts, ends = await cluster.starts(sources), await cluster.ends(sources)
        for source in sources:
            own, start = Input(source, settings, registry), max(starts[source], ends[source] - _OFFSETS)
            async for records in PartitionReader(cluster, source, start, internal=False).until(ends[source]):
                if records or records.bad:
                    await own.prepare(records)
                    parts.append(own.read(records))
    if not parts:
        raise TopicError(f"{settings.topics.name(role)} holds no committed record to check")
    batches, rejected, filtered = zip(*parts, strict=True)
    return Batch.concat(batches), [each for own in rejected for each in own], sum(filtered)
