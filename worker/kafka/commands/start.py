"""Where a new deployment begins in inputs that already hold records."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from worker.kafka.client.cluster import Cluster, Partition
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import INPUTS, Topology
from worker.kafka.errors import TopicError
from worker.kafka.state.bookmarks import Bookmarks

Start = Literal["earliest", "latest"] | datetime


async def refuse_if_started(cluster: Cluster, topology: Topology) -> None:
    """Until a worker reads the log, or anything follows its genesis, the start can still be chosen."""
    logs = topology.partitions("log")
    unread = await cluster.committed(topology.topics.group, logs) == dict.fromkeys(logs, 0)
    if not unread or not all([await _holds_only_genesis(cluster, log) for log in logs]):
        raise TopicError(
            "this deployment has started, and --from never moves one, since that would skip or repeat "
            "input. Leave --from out, or begin a new deployment under another topics.prefix"
        )


async def start_at(
    cluster: Cluster, topology: Topology, start: Start, outbox: Outbox
) -> dict[Partition, int]:
    """The inputs' first offsets. The outbox gets bookmarks, so that losing them does not undo the choice."""
    inputs = topology.partitions(*INPUTS)
    offsets = await (cluster.starts if start == "earliest" else cluster.ends)(inputs)
    if isinstance(start, datetime):
        offsets |= await cluster.offsets_at(inputs, round(start.timestamp() * 1000))
    for log in topology.partitions("log"):
        Bookmarks(log).write(outbox, 0, offsets)
    return offsets


async def backlog(cluster: Cluster, topology: Topology, offsets: Mapping[Partition, int]) -> list[str]:
    """A line for each input with history. `offsets` are about to replace the group's."""
    inputs, lines = topology.partitions(*INPUTS), []
    positions = await cluster.committed(topology.topics.group, inputs) | dict(offsets)
    starts, ends = await cluster.starts(inputs), await cluster.ends(inputs)
    for role in INPUTS:
        own = topology.partitions(role)
        if held := sum(ends[each] - starts[each] for each in own):
            unread = sum(ends[each] - positions.get(each, 0) for each in own)
            name = topology.topics.name(role)
            lines.append(f"workers will read {unread:,} of the {held:,} records now in {name}")
    if lines:
        lines.append("until a worker starts, `oddsmith topics --from earliest|latest|TIME` changes that")
    return lines


async def _holds_only_genesis(cluster: Cluster, log: Partition) -> bool:
    if (await cluster.starts([log]))[log] > 0:
        return False
    count = 0
    async for records in PartitionReader(cluster, log, 0).until((await cluster.ends([log]))[log]):
        if (count := count + len(records)) > 1:
            return False
    return True
