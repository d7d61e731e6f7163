"""Every use of aiokafka's private parts. Faust's are in `member`. Both libraries are pinned for this."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import aiokafka.client
import aiokafka.producer.sender
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest

_CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
_UNLIMITED = 2**31 - 1

# Asking about a deleted topic must not bring it back, empty and with the broker's defaults.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)

# The wait for the last transaction's markers. They take a millisecond or two, not the usual twenty.
aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.003


def build_batch(
    keys: Iterable[bytes | None], values: Sequence[bytes | None], stamp: int, compression: str
) -> Any:
    """A batch for `send_batch`, filled by the compiled builder with no Python call a record."""
    batch = BatchBuilder(_UNLIMITED, _CODECS.index(compression), is_transactional=True)
    deque(map(batch._builder.append, range(len(values)), repeat(stamp), keys, values, repeat([])), maxlen=0)
    batch._relative_offset = len(values)
    batch.close()
    return batch


def epoch(producer: AIOKafkaProducer) -> tuple[int, int]:
    """The producer's id, and how often its transactional id has been started."""
    return producer._txn_manager.producer_id, producer._txn_manager.producer_epoch


async def stop_fetching(consumer: AIOKafkaConsumer) -> None:
    """Leave a started consumer with nothing to do but be a member of its group."""
    await consumer._fetcher.close()


def check_membership(consumer: AIOKafkaConsumer) -> None:
    """Raise the error that ended the consumer's heartbeats, which otherwise waits for the next fetch."""
    consumer._coordinator.check_errors()
