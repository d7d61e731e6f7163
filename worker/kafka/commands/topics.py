"""Creates and checks the topics, and gives a new log its genesis and the group its first offsets."""

import asyncio
import secrets

from worker.engine.entries import ENGINE_VERSION, Genesis
from worker.kafka.client.cluster import Cluster, Partition, connect
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import INPUTS, ROUTING, Topology
from worker.kafka.client.writer import Writer
from worker.kafka.commands.lost_offsets import find_offsets
from worker.kafka.commands.start import Start, backlog, refuse_if_started, start_at
from worker.kafka.commands.topic_configs import bound_compaction, check_configs
from worker.kafka.commands.topic_creation import create
from worker.kafka.errors import TopicError
from worker.kafka.state.widths import pin
from worker.settings import Settings


async def prepare(settings: Settings, resume: bool = False, start: Start | None = None) -> list[str]:
    """Safe to run again, also beside running workers. Gives a line for each thing found or done."""
    topics = settings.topics
    async with connect(settings.kafka) as cluster:
        created, refusals = await create(cluster, topics)
        topology = await Topology.read(cluster, topics)
        await check_configs(cluster, topology)
        lines = [
            f"{'created' if role in created else 'found'} {topics.name(role)}, partitions: {count}"
            for role, count in topology.counts.items()
        ]
        lines += refusals
        if "state" not in created:
            lines += await bound_compaction(cluster, topics)
        # The one transactional id keeps two of these commands from both writing a genesis.
        async with Writer(cluster, topics.group, "command") as writer:
            outbox = Outbox(topology)
            fresh = await _is_fresh(cluster, topology)
            offsets = await _first_offsets(cluster, topology, fresh)
            if start:
                if not fresh:
                    await refuse_if_started(cluster, topology)
                offsets |= await start_at(cluster, topology, start, outbox)
            if fresh:
                engine = settings.engine().to_dict()
                genesis = Genesis(
                    secrets.token_bytes(32), ROUTING, topology.counts["log"], engine, ENGINE_VERSION
                )
                for number in range(genesis.partitions):
                    outbox.append(number, genesis)
                lines.append("began the log with these engine settings; `oddsmith apply` changes them")
            if fresh or start:
                lines += await backlog(cluster, topology, offsets)
            elif offsets and not resume:
                raise TopicError(
                    f"the group has lost its place in {', '.join(map(str, offsets))}: the topic was "
                    "recreated, or its records or offsets expired. Run `oddsmith topics --resume` to find "
                    "the place again, or where its records are gone, to go on from the oldest that is left"
                )
            else:
                # Kafka drops an input's offsets with the topic. Only with the group do the log's go too.
                if offsets.keys() & topology.partitions("log"):
                    found, doubtful = await find_offsets(cluster, topology)
                    offsets = {source: found[source] for source in offsets}
                    if doubtful:
                        lines.append(
                            f"up to {doubtful:,} transactions may be decided a second time, because "
                            f"{topics.name('decisions')} has expired and cannot show whether they were"
                        )
                lines += [f"resuming {source} at offset {offset}" for source, offset in offsets.items()]
            await writer.commit(outbox, offsets)
        if fresh:  # on an older log a worker does it, as the last release's could not read the keys
            await pin(cluster, topology)
        # Kafka shows a commit a moment later, and a worker may start at once.
        while not (await cluster.committed(topics.group, offsets)).keys() >= offsets.keys():
            await asyncio.sleep(0.05)
    return lines


async def _is_fresh(cluster: Cluster, topology: Topology) -> bool:
    """Whether the log has never had an entry."""
    used = [await _was_used(cluster, source) for source in topology.partitions("log")]
    if any(used) and not all(used):
        raise topology.grown()
    if not any(used) and any([await _was_used(cluster, source) for source in topology.partitions("state")]):
        raise TopicError(
            f"{topology.topics.name('log')} is empty but {topology.topics.name('state')} holds snapshots "
            "of an earlier log. To start afresh, delete the state topic too and run `oddsmith topics` again"
        )
    return not any(used)


async def _was_used(cluster: Cluster, source: Partition) -> bool:
    if (await cluster.starts([source]))[source] > 0:
        return True
    async for records in PartitionReader(cluster, source, 0).until((await cluster.ends([source]))[source]):
        if records:
            return True
    return False


async def _first_offsets(cluster: Cluster, topology: Topology, fresh: bool) -> dict[Partition, int]:
    """The oldest offset of each partition whose committed one is missing, or is not in the partition."""
    inputs, logs = topology.partitions(*INPUTS), topology.partitions("log")
    # In this order, running workers cannot make an offset seem out of range.
    starts = await cluster.starts(inputs)
    committed = await cluster.committed(topology.topics.group, inputs + logs)
    ends = await cluster.ends(inputs)
    offsets = {}
    for source in inputs:
        added = 0 if source._replace(partition=0) in committed else -1
        if not starts[source] <= committed.get(source, added) <= ends[source]:
            offsets[source] = starts[source]
    return offsets | {source: 0 for source in logs if fresh or source not in committed}
