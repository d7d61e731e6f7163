"""The topics and ACLs to ask an administrator for. It needs no broker, since access may be yet to come."""

from collections.abc import Iterable

from worker.kafka.client.replicas import WANTED_REPLICAS
from worker.kafka.client.topology import INPUTS, OUTPUTS
from worker.kafka.commands.topic_configs import COSTS, OUTPUT_BYTES, wanted_configs
from worker.settings.worker import ROLES, Role, TopicSettings

_Row = tuple[str, ...]


def plan(topics: TopicSettings) -> list[str]:
    replicas = topics.replicas or WANTED_REPLICAS

    def topic(role: Role) -> _Row:
        configs = wanted_configs(role, topics, replicas)
        shown = " ".join(f"{key}={value}{'' if key in COSTS else '*'}" for key, value in configs.items())
        return topics.name(role), f"partitions={topics.partitions}", f"replicas={replicas}", shown

    def on(roles: Iterable[Role], operations: str) -> list[_Row]:
        return [("topic", topics.name(role), "literal", operations) for role in roles]

    sections = {
        "Topics. Only the settings marked * are required:": [topic(role) for role in ROLES],
        "ACLs for the workers and `oddsmith topics`:": [
            *on(INPUTS, "Read"),
            *on(OUTPUTS, "Write,DescribeConfigs"),
            *on(("log", "state"), "Read,Write,DescribeConfigs"),
            ("group", topics.group, "literal", "Read"),
            ("transactional-id", f"{topics.group}-", "prefixed", "Write"),
        ],
        "Further ACLs for `send`, `record` and `topics --resume`:": [
            *on(INPUTS, "Write"),
            *on(OUTPUTS, "Read"),
        ],
        "Further ACLs, only if `oddsmith topics` is to create the topics:": on(ROLES, "Create"),
    }
    return [
        *(line for title, rows in sections.items() for line in (title, *_aligned(rows), "")),
        f"{topics.name('log')} and {topics.name('state')} must have equal partitions, for life.",
        f"The outputs and {topics.name('state')} need a max.message.bytes of {OUTPUT_BYTES} or more, "
        "as Kafka's default is.",
        "Dry run: nothing was changed.",
    ]


def _aligned(rows: list[_Row]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
