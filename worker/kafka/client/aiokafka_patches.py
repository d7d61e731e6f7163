"""The uses of aiokafka's private parts, with `frames.Packed`. Faust's are in `member`. Both are pinned."""

from functools import partial

import aiokafka.client
import aiokafka.producer.sender
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.protocol.metadata import MetadataRequest

# Asking about a deleted topic must not bring it back, empty and with the broker's defaults.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)

# The wait for the last transaction's markers. They take a millisecond or two, not the usual twenty.
aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.003


def epoch(producer: AIOKafkaProducer) -> tuple[int, int]:
    """The producer's id, and how often its transactional id has been started."""
    return producer._txn_manager.producer_id, producer._txn_manager.producer_epoch


async def stop_fetching(consumer: AIOKafkaConsumer) -> None:
    """Leave a started consumer with nothing to do but be a member of its group."""
    await consumer._fetcher.close()


def check_membership(consumer: AIOKafkaConsumer) -> None:
    """Raise the error that ended the consumer's heartbeats, which otherwise waits for the next fetch."""
    consumer._coordinator.check_errors()
