"""The one Kafka transaction that every write goes through. docs/guarantees.md has the same numbers."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition, errors

from worker.kafka.client import aiokafka_patches
from worker.kafka.client.cluster import Cluster, Partition, denied
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.throttle import Throttle
from worker.kafka.errors import Interrupted

RENEW_AFTER = 2**30
"""Records. aiokafka's sequence numbers go wrong at 2**31."""

_PATIENCE = 1.5
"""Transaction timeouts. A frozen broker can hold up the last commit's markers for 30 s, before ours."""
_DENIALS = {
    errors.TopicAuthorizationFailedError: "WRITE on topic",
    errors.GroupAuthorizationFailedError: "READ on group",
    errors.TransactionalIdAuthorizationFailed: "WRITE on transactional id",
}
_CLOSE_SECONDS = 0.5
_closing: set[asyncio.Task[None]] = set()


class Writer:
    """A transactional producer. Opening it fences every earlier one of the same name.

    After any error it must be closed: what it sent last is then aborted by the next to open.
    """

    def __init__(self, cluster: Cluster, group: str, name: str) -> None:
        self._cluster = cluster
        self._group = group
        self._id = f"{group}-{name}"
        self._written = 0
        self.throttle = Throttle()
        self._producer = self._new_producer()

    async def __aenter__(self) -> Self:
        try:
            await self._fence()
        except BaseException:
            await self._close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    async def commit(self, outbox: Outbox, offsets: Mapping[Partition, int]) -> dict[Partition, int]:
        """Write the records and the group's offsets, all or none. Gives the last batch's offset in each."""
        if self._written >= RENEW_AFTER:
            await self._renew()
        await self.throttle.wait()  # here, where no transaction can time out
        async with self._guarded("a commit"):
            await self._begin()
            written = await self._send(outbox)
            await self._send_offsets(offsets)
            await self._end()
        self._written += len(outbox)
        return written

    async def _begin(self) -> None:
        """Step 2."""
        await self._producer.begin_transaction()

    async def _send(self, outbox: Outbox) -> dict[Partition, int]:
        """Step 3. Every batch is awaited, because aiokafka would commit without one that was rejected."""
        batches = outbox.batches(self._cluster.kafka.compression)
        offsets = await asyncio.gather(*(self._send_to(*each) for each in batches.items()))
        return dict(zip(batches, offsets, strict=True))

    async def _send_to(self, target: Partition, batches: Iterator[Any]) -> int:
        for batch in batches:
            receipt = await (await self._producer.send_batch(batch, target.topic, partition=target.partition))
        return int(receipt.offset)

    async def _send_offsets(self, offsets: Mapping[Partition, int]) -> None:
        """Step 4."""
        if offsets:
            named = {TopicPartition(*source): offset for source, offset in offsets.items()}
            await self._producer.send_offsets_to_transaction(named, self._group)

    async def _end(self) -> None:
        """Step 5."""
        await self._producer.commit_transaction()

    def _new_producer(self) -> AIOKafkaProducer:
        timeout = self._cluster.kafka.transaction_timeout // 1000
        producer = AIOKafkaProducer(
            transactional_id=self._id, transaction_timeout_ms=timeout, **self._cluster.options
        )
        producer.client.throttle = self.throttle
        return producer

    async def _fence(self) -> None:
        async with self._guarded("fencing"):
            await self._producer.start()

    async def _renew(self) -> None:
        identity, epoch = aiokafka_patches.epoch(self._producer)
        await self._close()
        self._producer, self._written = self._new_producer(), 0
        await self._fence()
        if aiokafka_patches.epoch(self._producer) != (identity, epoch + 1):
            raise Interrupted(f"another worker has been {self._id} meanwhile")

    async def _close(self) -> None:
        """A producer that is still retrying stops only when it is fenced, so it is left to do that alone."""

        async def stop(producer: AIOKafkaProducer) -> None:
            with suppress(Exception):
                await producer.stop()

        task = asyncio.create_task(stop(self._producer))
        _closing.add(task)
        task.add_done_callback(_closing.discard)
        await asyncio.wait([task], timeout=_CLOSE_SECONDS)

    @asynccontextmanager
    async def _guarded(self, action: str) -> AsyncIterator[None]:
        """aiokafka retries for ever, and reports fencing as any of several errors, assertions among them."""
        try:
            async with asyncio.timeout(_PATIENCE * self._cluster.kafka.transaction_timeout.seconds):
                yield
        except Exception as error:
            cause = aiokafka_patches.failure(self._producer) or error
            if right := _DENIALS.get(type(cause)):
                names = cause.args[0]
                raise denied(
                    f"{right} {names if isinstance(names, str) else ', '.join(sorted(names))}"
                ) from None
            raise Interrupted(f"{action} by {self._id} failed: {cause!r}") from None
