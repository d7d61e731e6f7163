"""A connection to Kafka, and the questions that oddsmith asks over it."""

import asyncio
import logging
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, CoordinationType
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from worker.errors import OddsmithError
from worker.kafka.client import aiokafka_patches  # noqa: F401  (it keeps metadata requests from creating topics)
from worker.kafka.errors import Interrupted, TopicError
from worker.settings.worker import KafkaSettings

Answer = TypeVar("Answer")

_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_LATEST, _EARLIEST = -1, -2
_CONNECT_SECONDS = 4
_RETRY_SECONDS = 0.1


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Fetch(NamedTuple):
    batches: bytes
    aborted: list[tuple[int, int]]
    """The producer id and first offset of each aborted transaction among them."""
    end: int
    """Where the partition ends, for a reader of committed records."""


def now() -> int:
    return time.time_ns() // 1000


def security(kafka: KafkaSettings) -> dict[str, Any]:
    """The TLS and SASL arguments of every connection, so that none can be weaker than another."""
    context = None
    if kafka.tls:
        try:
            context = ssl.create_default_context(cafile=kafka.ca_file)
            if kafka.certificate_file:
                context.load_cert_chain(kafka.certificate_file, kafka.key_file)
        except OSError as error:
            raise OddsmithError(f"cannot load kafka.ca_file, certificate_file or key_file: {error}") from None
    return {
        "security_protocol": kafka.protocol,
        "ssl_context": context,
        "sasl_mechanism": kafka.mechanism,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": kafka.password,
    }


class Cluster:
    """One connection to each broker. A broker answers in order, so a long fetch needs its own Cluster."""

    def __init__(self, kafka: KafkaSettings, secured: dict[str, Any]) -> None:
        self.kafka = kafka
        self._secured = secured
        self.options = {
            "bootstrap_servers": kafka.brokers,
            "client_id": "oddsmith",
            "request_timeout_ms": kafka.transaction_timeout // 1000,
            "retry_backoff_ms": 20,
            **secured,
        }
        """What any aiokafka client needs to reach this cluster."""
        self._client = AIOKafkaClient(**self.options)
        self._coordinator: int | None = None

    @asynccontextmanager
    async def another(self) -> AsyncIterator["Cluster"]:
        """The same cluster over new connections."""
        other = Cluster(self.kafka, self._secured)
        try:
            await other._retried(other._client.bootstrap)
            yield other
        finally:
            await other._client.close()

    async def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        """For those of the topics that exist."""

        async def ask() -> dict[str, int]:
            request = MetadataRequest(list(topics), allow_auto_topic_creation=False)
            answer = await self._client.send(self._client.get_random_node(), request)
            counts = {}
            for code, topic, _, partitions in answer.topics:
                if code != errors.UnknownTopicOrPartitionError.errno:
                    _check(code, topic)
                    counts[topic] = len(partitions)
            return counts

        return await self._retried(ask)

    async def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """For those of the partitions that have an offset. Stale until their last owner is fenced."""

        async def ask() -> dict[Partition, int]:
            if self._coordinator is None:
                self._coordinator = await self._client.coordinator_lookup(CoordinationType.GROUP, group)
            request = OffsetFetchRequest(group, _by_topic((p.topic, p.partition) for p in partitions))
            answer = await self._client.send(self._coordinator, request)
            _check(answer.error_code, group)
            offsets = {}
            for topic, rows in answer.topics:
                for number, offset, _, code in rows:
                    _check(code, topic)
                    if offset >= 0:
                        offsets[Partition(topic, number)] = offset
            return offsets

        return await self._retried(ask)

    async def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return await self._retried(lambda: self._offsets(partitions, _EARLIEST))

    async def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Where each partition ends, for a reader of committed records."""
        return await self._retried(lambda: self._offsets(partitions, _LATEST))

    async def high_watermarks(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Where each partition ends, open transactions included."""
        return await self._retried(lambda: self._offsets(partitions, _LATEST, _READ_UNCOMMITTED))

    async def offsets_at(self, partitions: Collection[Partition], milliseconds: int) -> dict[Partition, int]:
        """The first offset with this timestamp or a later one, for the partitions that have such."""
        found = await self._retried(lambda: self._offsets(partitions, max(milliseconds, 0)))
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    async def fetch(self, source: Partition, offset: int, size: int, wait: float = 0) -> Fetch | None:
        """About `size` bytes, and at least a batch if one comes in `wait` seconds. None if out of range."""

        async def ask() -> Fetch | None:
            wanted = [(source.topic, [(source.partition, offset, size)])]
            request = FetchRequest(int(wait * 1000), 1, size, _READ_COMMITTED, wanted)
            answer = await self._client.send(await self._leader(source), request)
            _, code, _, end, _, aborted, _, batches = answer.topics[0][1][0]
            if code == errors.OffsetOutOfRangeError.errno:
                return None
            _check(code, source.topic)
            return Fetch(batches or b"", aborted or [], end)

        return await self._retried(ask)

    async def _offsets(
        self, partitions: Collection[Partition], which: int, isolation: int = _READ_COMMITTED
    ) -> dict[Partition, int]:
        led = defaultdict(list)
        for partition in partitions:
            led[await self._leader(partition)].append((partition.topic, (partition.partition, which)))
        offsets = {}
        for leader, wanted in led.items():
            answer = await self._client.send(leader, OffsetRequest(-1, isolation, _by_topic(wanted)))
            for topic, rows in answer.topics:
                for number, code, _, offset in rows:
                    _check(code, topic)
                    offsets[Partition(topic, number)] = offset
        return offsets

    async def _leader(self, partition: Partition) -> int:
        await self._client.add_topic(partition.topic)
        leader: int | None = self._client.cluster.leader_for_partition(partition)
        if leader is None or leader < 0:
            raise errors.LeaderNotAvailableError(str(partition))
        return leader

    async def _retried(self, ask: Callable[[], Awaitable[Answer]]) -> Answer:
        """Ride out a change of leader or a broker's restart."""
        deadline = time.monotonic() + self.kafka.transaction_timeout.seconds
        while True:
            try:
                return await ask()
            except errors.KafkaError as error:
                if not error.retriable or time.monotonic() > deadline:
                    raise Interrupted(f"Kafka at {self.kafka.broker} failed: {error!r}") from None
            self._coordinator = None
            self._client.force_metadata_update()
            await asyncio.sleep(_RETRY_SECONDS)


@asynccontextmanager
async def connect(kafka: KafkaSettings) -> AsyncIterator[Cluster]:
    """Reach the cluster, or say within seconds why not."""
    secured = security(kafka)
    # aiokafka logs each of its retries, many a second. A failure is reported once, by whoever gives up.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    attempts = [_greet(host, port, secured) for host, port, _ in collect_hosts(kafka.brokers)]
    causes = await asyncio.gather(*attempts)
    if all(causes):
        raise OddsmithError(
            f"cannot connect to Kafka at {kafka.broker} over {kafka.protocol}: {causes[0]}. "
            "Check --broker, kafka.protocol and the credentials"
        )
    async with Cluster(kafka, secured).another() as cluster:
        yield cluster


async def _greet(host: str, port: int, secured: dict[str, Any]) -> str | None:
    """Why this broker cannot be used, if it cannot."""
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            connection = await create_conn(host, port, **secured)
            try:
                await connection.send(MetadataRequest([]))
            finally:
                connection.close()
    except (OSError, OverflowError, errors.KafkaError) as error:
        return str(error) or "no answer"
    return None


def _by_topic(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, list[Any]]]:
    grouped = defaultdict(list)
    for topic, item in pairs:
        grouped[topic].append(item)
    return list(grouped.items())


def _check(code: int, subject: str) -> None:
    kind = errors.for_code(code)
    if kind in (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError):
        raise TopicError(f"Kafka denies this user access to {subject}; grant it in the broker's ACLs")
    if code:
        raise kind(subject)
