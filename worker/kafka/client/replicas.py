"""How many replicas a new topic gets."""

from collections.abc import Collection

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

WANTED_REPLICAS = 3


async def replica_count(admin: AIOKafkaAdminClient, names: Collection[str]) -> int:
    """Three, or as many as the cluster has brokers, counting those that are down: metadata omits them."""
    # Under ZooKeeper only replicas tell of such a broker. Kafka then refuses to create the topics.
    topics = await admin.describe_topics()
    holders = {node for topic in topics for each in topic["partitions"] for node in each["replicas"]}
    for count in range(WANTED_REPLICAS, max(1, len(holders)), -1):
        # A KRaft controller places replicas on every registered broker.
        trial = await admin.create_topics([NewTopic(name, 1, count) for name in names], validate_only=True)
        if all(code != errors.InvalidReplicationFactorError.errno for _, code, _ in trial.topic_errors):
            return count
    return min(WANTED_REPLICAS, max(1, len(holders)))
