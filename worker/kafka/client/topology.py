"""Which partitions there are, where each tenant goes, and how far the group has read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from aiokafka.partitioner import murmur2

from worker.kafka.client.cluster import Cluster, Partition
from worker.kafka.errors import TopicError
from worker.numeric import Array
from worker.settings.worker import ROLES, Role, TopicSettings

ROUTING = "murmur2"
"""Tenants are spread as Kafka's Java client spreads keys, in the log and in every output."""

INPUTS: tuple[Role, ...] = ("transactions", "judgments")
OUTPUTS: tuple[Role, ...] = ("decisions", "reviews", "fits", "rejected")


@dataclass(frozen=True)
class Topology:
    topics: TopicSettings
    counts: dict[Role, int]

    @classmethod
    async def read(cls, cluster: Cluster, topics: TopicSettings, roles: Sequence[Role] = ROLES) -> Self:
        found = await cluster.partition_counts([topics.name(role) for role in roles])
        if missing := [topics.name(role) for role in roles if topics.name(role) not in found]:
            raise TopicError(f"missing topic {', '.join(missing)}; run `oddsmith topics` to create it")
        counts = {role: found[topics.name(role)] for role in roles}
        if counts.get("log") != counts.get("state"):
            raise TopicError(
                f"{topics.name('log')} has {counts['log']} partitions and {topics.name('state')} has "
                f"{counts['state']}. Both must keep the count that the log began with; for another count, "
                "start afresh under a new topics.prefix"
            )
        return cls(topics, counts)

    def partition(self, role: Role, number: int) -> Partition:
        return Partition(self.topics.name(role), number)

    def partitions(self, *roles: Role) -> list[Partition]:
        return [self.partition(role, number) for role in roles for number in range(self.counts[role])]

    def route(self, role: Role, tenants: Sequence[str | None]) -> Array:
        """Each tenant's partition of a topic."""
        return np.fromiter(map(_hash, tenants), np.int64, len(tenants)) % self.counts[role]

    async def positions(self, cluster: Cluster) -> dict[Partition, int]:
        """The next offset to read in each input and log partition.

        `oddsmith topics` commits the first ones, and Kafka drops a topic's offsets with the topic. So a
        missing offset is never a fresh start.
        """
        partitions = self.partitions(*INPUTS, "log")
        committed = await cluster.committed(self.topics.group, partitions)
        for role in (*INPUTS, "log"):
            if self.partition(role, 0) not in committed:
                raise TopicError(
                    f"group {self.topics.group} has no offsets for {self.topics.name(role)}: the topic is "
                    "new or was recreated, or the offsets expired. Run `oddsmith topics` to see how to go on"
                )
        if not committed.keys() >= set(self.partitions("log")):
            raise self.grown()
        # Partitions that were added to an input topic are read from their first offset.
        return dict.fromkeys(partitions, 0) | committed

    def grown(self) -> TopicError:
        return TopicError(
            f"{self.topics.name('log')} has {self.counts['log']} partitions, more than it began with, which "
            "would part tenants from their state. Start afresh under a new topics.prefix"
        )


@lru_cache(maxsize=1 << 17)
def _hash(tenant: str | None) -> int:
    return int(murmur2((tenant or "").encode())) & 0x7FFFFFFF
