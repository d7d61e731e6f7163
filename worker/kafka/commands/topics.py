"""Creates and checks the topics, and gives a new log its genesis and the group its first offsets."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from worker.engine.entries import ENGINE_VERSION, Genesis
from worker.kafka.client.cluster import Cluster, Partition, connect
from worker.kafka.client.outbox import BATCH_BYTES, ENTRY_BYTES, Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.replicas import replica_count
from worker.kafka.client.topology import INPUTS, ROUTING, Topology
from worker.kafka.client.writer import Writer
from worker.kafka.commands.lost_offsets import find_offsets
from worker.kafka.errors import TopicError
from worker.kafka.state.widths import pin
from worker.settings import Settings
from worker.settings.duration import DAY, Duration
from worker.settings.worker import ROLES, Role, TopicSettings

_BATCH_OVERHEAD = 100_000
_COMPACTION_LAG = "max.compaction.lag.ms"
_UNBOUNDED = ("-1", str(2**63 - 1))
_SET_ON_TOPIC = 1
"""The source that Kafka names for a setting that is no default."""


class Lifetimes(NamedTuple):
    """How long Kafka keeps what was erased. None is for ever."""

    log: Duration | None
    deleted_state: Duration | None


class _Config(NamedTuple):
    value: str
    source: int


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
        lines += await _bound_compaction(cluster, topics)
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


async def check_configs(cluster: Cluster, topology: Topology) -> None:
    """Refuse topic settings under which Kafka would drop state or reject a step."""
    roles = {topology.topics.name(role): role for role in ROLES if role not in INPUTS}
    for topic, configs in (await _read_configs(cluster, list(roles))).items():
        found = {name: config.value for name, config in configs.items()}
        wanted = _configs(roles[topic], topology.topics)
        policy = wanted.get("cleanup.policy")
        if policy and found["cleanup.policy"] != policy:
            raise TopicError(f"{topic} has cleanup.policy={found['cleanup.policy']}; set it to {policy}")
        size = int(wanted.get("max.message.bytes", BATCH_BYTES + _BATCH_OVERHEAD))
        if int(found["max.message.bytes"]) < size:
            raise TopicError(f"{topic} has max.message.bytes={found['max.message.bytes']}; set it to {size}")


async def lifetimes(cluster: Cluster, topics: TopicSettings) -> Lifetimes:
    log, state = topics.name("log"), topics.name("state")
    configs = await _read_configs(cluster, [log, state])

    def span(*found: _Config | None) -> Duration | None:
        values = [each.value if each else _UNBOUNDED[0] for each in found]
        return None if set(values) & set(_UNBOUNDED) else Duration(sum(map(int, values)) * 1000)

    # Kafka drops a whole segment, when its last record is old enough.
    kept = span(configs[log].get("retention.ms"), configs[log].get("segment.ms"))
    return Lifetimes(kept, span(configs[state].get(_COMPACTION_LAG)))


async def _bound_compaction(cluster: Cluster, topics: TopicSettings) -> list[str]:
    """Without a bound, Kafka may keep erased state for ever. Some clusters forbid one, so none is needed."""
    name = topics.name("state")
    configs = (await _read_configs(cluster, [name]))[name]
    if _COMPACTION_LAG in configs and configs[_COMPACTION_LAG].value not in _UNBOUNDED:
        return []
    # The request replaces all of the topic's own settings.
    own = {key: config.value for key, config in configs.items() if config.source == _SET_ON_TOPIC}
    wanted = ConfigResource(ConfigResourceType.TOPIC, name, own | {_COMPACTION_LAG: str(DAY // 1000)})
    async with _admin(cluster) as admin:
        (answer,) = await admin.alter_configs([wanted])
    ((code, message, _, _),) = answer.resources
    if code:
        cause = message or errors.for_code(code).__name__
        return [f"cannot set {_COMPACTION_LAG} on {name}, so erased state may stay there for ever: {cause}"]
    return [f"set {_COMPACTION_LAG} on {name}, so that Kafka drops erased state within a day"]


async def _read_configs(cluster: Cluster, names: list[str]) -> dict[str, dict[str, _Config]]:
    async with _admin(cluster) as admin:
        (answer,) = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        )
    configs = {}
    for code, _, _, topic, rows in answer.resources:
        if code:
            raise TopicError(f"cannot read the settings of {topic}: {errors.for_code(code).__name__}")
        configs[topic] = {row[0]: _Config(row[1], row[3]) for row in rows}
    return configs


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
        replicas = topics.replicas or await replica_count(admin, [topics.name(role) for role in missing])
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
