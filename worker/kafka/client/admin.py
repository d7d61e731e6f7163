"""aiokafka's client for creating and configuring topics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient

from worker.kafka.client.cluster import Cluster
from worker.kafka.errors import TopicError


@asynccontextmanager
async def administer(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**cluster.options)
    try:
        await admin.start()
        yield admin
    except errors.KafkaError as error:
        raise TopicError(f"Kafka at {cluster.kafka.broker} failed: {error!r}") from None
    finally:
        await admin.close()
