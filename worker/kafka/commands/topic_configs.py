"""The topics' own settings: which are wanted, which are required, and what they come to on a cluster."""

from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from worker.kafka.client.admin import administer
from worker.kafka.client.cluster import Cluster, denied
from worker.kafka.client.outbox import BATCH_BYTES, ENTRY_BYTES
from worker.kafka.client.topology import INPUTS, Topology
from worker.kafka.errors import TopicError
from worker.settings.duration import DAY, Duration
from worker.settings.worker import ROLES, Role, TopicSettings

_BATCH_OVERHEAD = 100_000
_COMPACTION_LAG = "max.compaction.lag.ms"
_A_DAY = str(DAY // 1000)
_UNBOUNDED = ("-1", str(2**63 - 1))
_SET_ON_TOPIC = 1
"""The source that Kafka names for a setting that is no default."""

OUTPUT_BYTES = BATCH_BYTES + _BATCH_OVERHEAD
"""The least `max.message.bytes` of a topic that the workers write."""
COSTS = {
    _COMPACTION_LAG: "erased state may stay there for ever",
    "min.insync.replicas": "the cluster's default says how many replicas hold a write before it counts",
    "retention.ms": "the cluster's default, not topics.retention, bounds audits and erasure",
    "retention.bytes": "a default limit on size may shorten how far back you can audit",
    "segment.bytes": "old snapshots are compacted later, and restores may read more",
    "segment.ms": "a quiet partition's old snapshots are compacted later, and restores may read more",
    "min.cleanable.dirty.ratio": "old snapshots are compacted less often, and restores may read more",
}
"""What it costs to do without a setting. Those that are not here are required."""


class Lifetimes(NamedTuple):
    """How long Kafka keeps what was erased. None is for ever."""

    log: Duration | None
    deleted_state: Duration | None


class _Config(NamedTuple):
    value: str
    source: int


def wanted_configs(role: Role, topics: TopicSettings, replicas: int) -> dict[str, str]:
    return _own_configs(role, topics) | {"min.insync.replicas": str(min(2, max(1, replicas - 1)))}


async def check_configs(cluster: Cluster, topology: Topology) -> None:
    """Refuse topic settings under which Kafka would drop state or reject a step."""
    roles = {topology.topics.name(role): role for role in ROLES if role not in INPUTS}
    for topic, configs in (await _read_configs(cluster, list(roles))).items():
        found = {name: config.value for name, config in configs.items()}
        wanted = _own_configs(roles[topic], topology.topics)
        policy = wanted.get("cleanup.policy")
        if policy and found["cleanup.policy"] != policy:
            raise TopicError(f"{topic} has cleanup.policy={found['cleanup.policy']}; set it to {policy}")
        size = int(wanted.get("max.message.bytes", OUTPUT_BYTES))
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


async def bound_compaction(cluster: Cluster, topics: TopicSettings) -> list[str]:
    """Without a bound, Kafka may keep erased state for ever. Some clusters forbid one, so none is needed."""
    name = topics.name("state")
    configs = (await _read_configs(cluster, [name]))[name]
    if _COMPACTION_LAG in configs and configs[_COMPACTION_LAG].value not in _UNBOUNDED:
        return []
    # The request replaces all of the topic's own settings.
    own = {key: config.value for key, config in configs.items() if config.source == _SET_ON_TOPIC}
    wanted = ConfigResource(ConfigResourceType.TOPIC, name, own | {_COMPACTION_LAG: _A_DAY})
    async with administer(cluster) as admin:
        (answer,) = await admin.alter_configs([wanted])
    ((code, message, _, _),) = answer.resources
    if code:
        cause = message or errors.for_code(code).__name__
        return [f"cannot set {_COMPACTION_LAG} on {name}, so {COSTS[_COMPACTION_LAG]}: {cause}"]
    return [f"set {_COMPACTION_LAG} on {name}, so that Kafka drops erased state within a day"]


async def _read_configs(cluster: Cluster, names: list[str]) -> dict[str, dict[str, _Config]]:
    async with administer(cluster) as admin:
        (answer,) = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        )
    configs = {}
    for code, _, _, topic, rows in answer.resources:
        if code == errors.TopicAuthorizationFailedError.errno:
            raise denied(f"DESCRIBE_CONFIGS on topic {topic}")
        if code:
            raise TopicError(f"cannot read the settings of {topic}: {errors.for_code(code).__name__}")
        configs[topic] = {row[0]: _Config(row[1], row[3]) for row in rows}
    return configs


def _own_configs(role: Role, topics: TopicSettings) -> dict[str, str]:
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
            _COMPACTION_LAG: _A_DAY,
        }
    return {}
