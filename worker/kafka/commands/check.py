"""The latest records of an input topic, read as intake would read them, with no group and no commit."""

from worker.kafka.client.cluster import connect
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import Topology
from worker.kafka.errors import TopicError
from worker.settings import Settings
from worker.settings.worker import Role
from worker.wire.batch import Batch, Origin
from worker.wire.incoming import Parsed, Parser

_OFFSETS = 2500
"""From the end of each partition."""


async def peek(settings: Settings, role: Role) -> Parsed:
    parser = Parser(settings.input, settings)
    parse = parser.judgments if role == "judgments" else parser.transactions
    parts: list[Parsed] = []
    async with connect(settings.kafka) as cluster:
        sources = (await Topology.read(cluster, settings.topics, [role])).partitions(role)
        starts, ends = await cluster.starts(sources), await cluster.ends(sources)
        for source in sources:
            reader = PartitionReader(
                cluster, source, max(starts[source], ends[source] - _OFFSETS), internal=False
            )
            async for records in reader.until(ends[source]):
                if records or records.bad:
                    batch, refused = parse(records.values, records.offsets, Origin(*source))
                    parts.append((batch, refused + [bad.rejected(source) for bad in records.bad]))
    if not parts:
        raise TopicError(f"{settings.topics.name(role)} holds no committed record to check")
    return Batch.concat([batch for batch, _ in parts]), [each for _, rejected in parts for each in rejected]
