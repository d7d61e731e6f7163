"""Creates and checks the topics, and gives a new log its genesis and the group its first offsets."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from worker.engine.entries import ENGINE_VERSION, Genesis
from worker.engine.snapshot import describe
from worker.kafka.client.cluster import Cluster, Partition, connect
from worker.kafka.client.outbox import BATCH_BYTES, ENTRY_BYTES, Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import INPUTS, ROUTING, Topology
from worker.kafka.client.writer import Writer
from worker.kafka.errors import TopicError
from worker.kafka.state.topic import Stored
from worker.settings import Settings
from worker.settings.worker import ROLES, Role, TopicSettings

_BATCH_OVERHEAD = 100_000


async def prepare(settings: Settings, resume: bool = False) -> list[str]:
    """Safe to run again, also beside running workers. Gives a line for each thing found or done."""
    topics = settings.topics
    async with connect(settings.kafka) as cluster:
        created = await _create(cluster, topics)
        topology = await Topology.read(cluster, topics)
        await check_configs(cluster, topology)
        lines = [
            f"{'created' if role in created else 'found'} {topics.name(role)}, partitions: {count}"
            for role, count in topology.counts.items()
        ]
        # The one transactional id keeps two of these commands from both writing a genesis.
        async with Writer(cluster, topics.group, "command") as writer:
            outbox = Outbox(topology)
            fresh = await _is_fresh(cluster, topology)
            offsets = await _first_offsets(cluster, topology, fresh)
            if fresh:
                engine = settings.engine().to_dict()
                genesis = Genesis(
                    secrets.token_bytes(32), ROUTING, topology.counts["log"], engine, ENGINE_VERSION
                )
                for number in range(genesis.partitions):
                    outbox.append(number, genesis)
                lines.append("began the log with these engine settings; `oddsmith apply` changes them")
            elif offsets and not resume:
                raise TopicError(
                    f"the group has lost its place in {', '.join(map(str, offsets))}: the topic was "
                    "recreated, or its records or offsets expired. Set the offsets by hand if you know them, "
                    "or run `oddsmith topics --resume` to go on from the oldest input that is left and from "
                    "the last snapshot"
                )
            else:
                lines += [f"resuming {source} at offset {offset}" for source, offset in offsets.items()]
            await writer.commit(outbox, offsets)
        # Kafka shows a commit a moment later, and a worker may start at once.
        while not (await cluster.committed(topics.group, offsets)).keys() >= offsets.keys():
            await asyncio.sleep(0.05)
    return lines


async def check_configs(cluster: Cluster, topology: Topology) -> None:
    """Refuse topic settings under which Kafka would drop state or reject a step."""
    roles = {topology.topics.name(role): role for role in ROLES if role not in INPUTS}
    async with _admin(cluster) as admin:
        (answer,) = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name) for name in roles]
        )
    for code, _, _, topic, rows in answer.resources:
        if code:
            raise TopicError(f"cannot read the settings of {topic}: {errors.for_code(code).__name__}")
        found = {row[0]: row[1] for row in rows}
        wanted = _configs(roles[topic], topology.topics)
        policy = wanted.get("cleanup.policy")
        if policy and found["cleanup.policy"] != policy:
            raise TopicError(f"{topic} has cleanup.policy={found['cleanup.policy']}; set it to {policy}")
        size = int(wanted.get("max.message.bytes", BATCH_BYTES + _BATCH_OVERHEAD))
        if int(found["max.message.bytes"]) < size:
            raise TopicError(f"{topic} has max.message.bytes={found['max.message.bytes']}; set it to {size}")


def _configs(role: Role, topics: TopicSettings) -> dict[str, str]:
    if role == "log":
        return {
            "cleanup.policy": "delete",
            "retention.ms": str(topics.retention // 1000),
            "retention.bytes": "-1",
            "max.message.bytes": str(ENTRY_BYTES + _BATCH_OVERHEAD),
        }
    if role == "state":
        # A restore reads the whole partition, so deleted chunks should go soon.
        return {
            "cleanup.policy": "compact",
            "segment.bytes": str(64 << 20),
            "segment.ms": "3600000",
            "min.cleanable.dirty.ratio": "0.2",
        }
    return {}


async def _create(cluster: Cluster, topics: TopicSettings) -> list[Role]:
    names = [topics.name(role) for role in ROLES]
    counts = await cluster.partition_counts(names)
    missing = [role for role in ROLES if topics.name(role) not in counts]
    if not missing:
        return []
    paired = counts.get(topics.name("log")) or counts.get(topics.name("state")) or topics.partitions
    async with _admin(cluster) as admin:
        replicas = topics.replicas or min(3, len((await admin.describe_cluster())["brokers"]))
        new = [
            NewTopic(
                topics.name(role),
                paired if role in ("log", "state") else topics.partitions,
                replicas,
                topic_configs=_configs(role, topics)
                | {"min.insync.replicas": str(min(2, max(1, replicas - 1)))},
            )
            for role in missing
        ]
        for topic, code, message in (await admin.create_topics(new)).topic_errors:
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                raise TopicError(f"cannot create {topic}: {message}")
    while len(await cluster.partition_counts(names)) < len(names):
        await asyncio.sleep(0.05)
    return missing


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
    """Where to start each partition whose committed offset is missing, or is not in the partition."""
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
    for source in logs:
        if fresh or source not in committed:
            stored = await Stored.read(cluster, topology.partition("state", source.partition))
            last = stored.latest
            offsets[source] = max(last.start, describe(stored.manifests[last]).settled + 1) if last else 0
    return offsets


@asynccontextmanager
async def _admin(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**cluster.options)
    try:
        await admin.start()
        yield admin
    except errors.KafkaError as error:
        raise TopicError(f"Kafka at {cluster.kafka.broker} failed: {error!r}") from None
    finally:
        await admin.close()
