"""Over how many partitions of each output the tenants are spread: those that it began with."""

import secrets

from worker.kafka.client.cluster import Cluster
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import OUTPUTS, Topology
from worker.kafka.client.writer import Writer
from worker.kafka.state.topic import width_key
from worker.settings.worker import Role


async def pin(cluster: Cluster, topology: Topology) -> Topology:
    """The topology without the partitions that outputs have gained. Stores the widths that are new."""
    widths, outbox = await stored_widths(cluster, topology), Outbox(topology)
    for role in OUTPUTS:
        if role not in widths:
            outbox.put("state", 0, width_key(topology.topics.name(role)), b"%d" % topology.counts[role])
    if outbox:
        # Workers that start together write the same, so none need fence another.
        async with Writer(cluster, topology.topics.group, f"widths-{secrets.token_hex(8)}") as writer:
            await writer.commit(outbox, {})
    return Topology(topology.topics, topology.counts | widths)


async def stored_widths(cluster: Cluster, topology: Topology) -> dict[Role, int]:
    """They are never rewritten, so they stay ahead of the snapshots, and the search ends early."""
    source = topology.partition("state", 0)
    roles = {width_key(topology.topics.name(role)): role for role in OUTPUTS}
    start, end = (await cluster.starts([source]))[source], (await cluster.ends([source]))[source]
    widths: dict[Role, int] = {}
    async for records in PartitionReader(cluster, source, start).until(end):
        for record in records.items:
            if (role := roles.get(record.key or b"")) and record.value:
                # A topic that was recreated may have fewer.
                widths.setdefault(role, min(int(record.value), topology.counts[role]))
        if len(widths) == len(roles):
            break
    return widths
