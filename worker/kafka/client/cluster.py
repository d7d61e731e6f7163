"""A connection to Kafka, and the questions that oddsmith asks over it."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from worker.errors import OddsmithError
from worker.kafka.client import aiokafka_patches  # noqa: F401  (it gives every client these connections)
from worker.kafka.client.connections import FETCHES, Connections
from worker.kafka.client.stable_offsets import OffsetFetchRequest
from worker.kafka.client.tokens import tokens_for
from worker.kafka.errors import Interrupted, TopicError
from worker.settings.tls import tls_context
from worker.settings.worker import KafkaSettings

Answer = TypeVar("Answer")

_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_LATEST, _EARLIEST = -1, -2
_CONNECT_SECONDS = 6
_RETRY_SECONDS = 0.1
_PASSING = {9, 74, 75, 78, 88}
"""Errors that aiokafka does not know will pass: four of a change of leader, and an offset being committed."""
_MOST_HALVINGS = 12


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Fetch(NamedTuple):
    batches: bytes
    aborted: list[tuple[int, int]]
    """The producer id and first offset of each aborted transaction among them."""
    end: int | None
    """Where the partition ends, for a reader of committed records. None if a quota withheld the answer."""


def now() -> int:
    return time.time_ns() // 1000


def security(kafka: KafkaSettings) -> dict[str, Any]:
    """The TLS and SASL arguments of every connection, so that none can be weaker than another."""
    context = (
        tls_context("kafka", kafka.ca_file, kafka.certificate_file, kafka.key_file) if kafka.tls else None
    )
    tokens = tokens_for(kafka)
    return {
        "security_protocol": kafka.protocol,
        "ssl_context": context,
        "sasl_mechanism": "OAUTHBEARER" if tokens else kafka.mechanism,
        "sasl_oauth_token_provider": tokens,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": kafka.password,
    }


class Cluster:
    """A broker answers fetches in order, so a long one needs its own Cluster."""

    def __init__(self, kafka: KafkaSettings, options: dict[str, Any]) -> None:
        self.kafka = kafka
        self._options = options
        self._client = Connections(**options)
        self.throttle = self._client.throttle
        self._coordinator: int | None = None
        self._halvings = 0

    @property
    def options(self) -> dict[str, Any]:
        """What any aiokafka client needs to reach this cluster, with the live brokers first."""
        seeds = dict.fromkeys([*self._client.addresses, *self.kafka.brokers])
        return self._options | {"bootstrap_servers": list(seeds)}

    @asynccontextmanager
    async def another(self) -> AsyncIterator["Cluster"]:
        """The same cluster over new connections."""
        other = Cluster(self.kafka, self.options)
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

    async def committed(
        self, group: str, partitions: Collection[Partition], *, stable: bool = False
    ) -> dict[Partition, int]:
        """For those of the partitions that have an offset.

        Kafka can show a transaction's offsets some time after its commit. `stable` waits for that, and for
        any open transaction, so ask it only of partitions whose last owner is fenced.
        """

        async def ask() -> dict[Partition, int]:
            if self._coordinator is None:
                self._coordinator = await self._client.coordinator_lookup(CoordinationType.GROUP, group)
            request = OffsetFetchRequest(group, _by_topic((p.topic, p.partition) for p in partitions), stable)
            answer = await self._client.send(self._coordinator, request)
            _check(answer.error_code, group)
            offsets = {}
            for topic, rows, _ in answer.topics:
                for number, offset, _, _, code, _ in rows:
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
            most = max(1, size >> self._halvings)
            wanted = [(source.topic, [(source.partition, offset, most)])]
            request = FetchRequest(int(wait * 1000), 1, most, _READ_COMMITTED, wanted)
            answer = await self._client.send(await self._leader(source), request, group=FETCHES)
            _check(answer.error_code, source.topic)
            if not answer.topics:
                # A broker withholds an answer that would pass the quota, and would withhold it again.
                self._halvings = min(self._halvings + 3, _MOST_HALVINGS)
                return Fetch(b"", [], None)
            _, code, _, end, _, aborted, _, batches = answer.topics[0][1][0]
            if batches:
                self._halvings = max(self._halvings - 1, 0)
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
            if partition.topic in self._client.cluster.unauthorized_topics:
                raise denied(f"access to {partition.topic}")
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
    options = {
        "bootstrap_servers": kafka.brokers,
        "client_id": "oddsmith",
        "request_timeout_ms": kafka.transaction_timeout // 1000,
        "retry_backoff_ms": 20,
        **security(kafka),
    }
    # aiokafka logs each of its retries, many a second. A failure is reported once, by whoever gives up.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    if tokens := options["sasl_oauth_token_provider"]:
        try:
            await tokens.token()  # first, so that its failure is not blamed on the broker
        except errors.KafkaError as error:
            raise OddsmithError(error.args[0]) from None
    cluster = Cluster(kafka, options)
    try:
        try:
            await asyncio.wait_for(cluster._client.bootstrap(), _CONNECT_SECONDS)
        except (TimeoutError, errors.KafkaError) as error:
            cause = error.args[0] if error.args else "no answer"
            raise OddsmithError(
                f"cannot connect to Kafka at {kafka.broker} over {kafka.protocol}: {cause}. "
                "Check --broker, kafka.protocol and the credentials"
            ) from None
        yield cluster
    finally:
        await cluster._client.close()


def denied(what: str) -> TopicError:
    return TopicError(f"Kafka denies this user {what}; grant it in the broker's ACLs")


def _by_topic(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, list[Any]]]:
    grouped = defaultdict(list)
    for topic, item in pairs:
        grouped[topic].append(item)
    return list(grouped.items())


def _check(code: int, subject: str) -> None:
    kind = errors.for_code(code)
    if kind in (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError):
        raise denied(f"access to {subject}")
    if code in _PASSING:
        raise errors.StaleMetadata(f"error {code} for {subject}")
    if code:
        raise kind(subject)
