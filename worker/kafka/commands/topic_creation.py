"""Creates the missing topics, with as many of their settings as the cluster allows."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from aiokafka import errors
from aiokafka.admin import NewTopic

from worker.kafka.client.admin import administer
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.replicas import replica_count
from worker.kafka.commands.topic_configs import COSTS, wanted_configs
from worker.kafka.errors import TopicError
from worker.settings.worker import ROLES, Role, TopicSettings

_REFUSALS = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)


async def create(cluster: Cluster, topics: TopicSettings) -> tuple[list[Role], list[str]]:
    """The topics that were missing, and a line for each setting that they had to do without."""
    roles = {topics.name(role): role for role in ROLES}
    counts = await cluster.partition_counts(roles)
    missing = [name for name in roles if name not in counts]
    if not missing:
        return [], []
    paired = counts.get(topics.name("log")) or counts.get(topics.name("state")) or topics.partitions
    widths = {name: paired if roles[name] in ("log", "state") else topics.partitions for name in missing}
    async with administer(cluster) as admin:
        replicas = topics.replicas or await replica_count(admin, missing)
        wanted = {name: wanted_configs(roles[name], topics, replicas) for name in missing}
        choices = {name: _choices(wanted[name]) for name in missing}
        chosen, pending = {name: next(choices[name]) for name in missing}, missing
        while pending:
            new = [NewTopic(name, widths[name], replicas, topic_configs=chosen[name]) for name in pending]
            pending = []
            for name, code, message in (await admin.create_topics(new)).topic_errors:
                if errors.for_code(code) in _REFUSALS and (fewer := next(choices[name], None)) is not None:
                    chosen[name] = fewer
                    pending.append(name)
                elif code not in (0, errors.TopicAlreadyExistsError.errno):
                    raise TopicError(
                        f"cannot create {name}: {(message or errors.for_code(code).__name__).rstrip('.')}. "
                        "`oddsmith topics --dry-run` prints what to ask an administrator for"
                    )
    while len(await cluster.partition_counts(roles)) < len(roles):
        await asyncio.sleep(0.05)
    refused = defaultdict(list)
    for name in missing:
        for key in wanted[name].keys() - chosen[name].keys():
            refused[key].append(name)
    return [roles[name] for name in missing], [
        f"the cluster refuses {key} on {', '.join(refused[key])}, so {cost}"
        for key, cost in COSTS.items()
        if key in refused
    ]


def _choices(configs: dict[str, str]) -> Iterator[dict[str, str]]:
    """The settings, and then ever fewer. Each service words a refusal its own way, so only trying tells."""
    optional = [key for key in configs if key in COSTS]
    for count in range(len(optional) + 1):
        for dropped in combinations(optional, count):
            yield {key: value for key, value in configs.items() if key not in dropped}
