"""The uses of pinned aiokafka's private parts, with `connections`, `session` and `record_batches.Packed`."""

import asyncio
import time
from typing import Any, NoReturn

import aiokafka.admin.client
import aiokafka.conn
import aiokafka.consumer.consumer
import aiokafka.producer.producer
import aiokafka.producer.sender
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.producer.transaction_manager import TransactionManager

from worker.kafka.client.connections import Connections
from worker.kafka.client.session import Session

for _user in (aiokafka.admin.client, aiokafka.consumer.consumer, aiokafka.producer.producer):
    _user.AIOKafkaClient = Connections
aiokafka.conn.AIOKafkaConnection = Session

# The wait for the last transaction's markers. They take a millisecond or two, not the usual twenty.
aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.003


def _end_sender(_: TransactionManager, denial: Exception) -> NoReturn:
    raise denial


# Denied one topic, aiokafka would send the batches outside any transaction, and report what that draws.
TransactionManager.error_transaction = _end_sender


async def _send_to_controller(admin: Any, request: Any) -> Any:
    """Under KRaft any broker passes it on, and the one named as controller may be frozen."""
    client = admin._client
    deadline = time.monotonic() + 4 * admin._request_timeout_ms / 1000
    while True:
        # Each broker waits 30 s for a frozen controller before it turns to the next, so keep to one.
        if not client.cluster.broker_metadata(getattr(admin, "node", None)):
            admin.node = client.get_random_node()
        try:
            answer = await client.send(admin.node, request)
            if all(row[1] != errors.NotControllerError.errno for row in getattr(answer, "topic_errors", ())):
                return answer
            admin.node = getattr(client.cluster.controller, "nodeId", None)  # under ZooKeeper
            raise errors.NotControllerError
        except errors.KafkaError as error:
            if not error.retriable or time.monotonic() > deadline:
                raise
        await asyncio.sleep(client._retry_backoff)
        await client.force_metadata_update()


# aiokafka would keep to a controller that the cluster has given up.
aiokafka.admin.client.AIOKafkaAdminClient._send_to_controller = _send_to_controller


def failure(producer: AIOKafkaProducer) -> BaseException | None:
    """What ended the producer's sender, if anything has. Its callers get a copy that has lost the cause."""
    task = producer._sender.sender_task
    error = task.exception() if task and task.done() and not task.cancelled() else None
    return error and (error.__cause__ or error)


def epoch(producer: AIOKafkaProducer) -> tuple[int, int]:
    """The producer's id, and how often its transactional id has been started."""
    return producer._txn_manager.producer_id, producer._txn_manager.producer_epoch


async def stop_fetching(consumer: AIOKafkaConsumer) -> None:
    """Leave a started consumer with nothing to do but be a member of its group."""
    await consumer._fetcher.close()


def check_membership(consumer: AIOKafkaConsumer) -> None:
    """Raise the error that ended the consumer's heartbeats, which otherwise waits for the next fetch."""
    consumer._coordinator.check_errors()
