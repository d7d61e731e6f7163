"""Every use of Faust's private parts: they leave its consumer a member of the group that fetches nothing.

Faust's own fetcher has one position and one request in flight for all partitions, and makes an object of each
record. Partitions' tasks fetch for themselves, so each can wait, restore or start again without the others.
"""

from typing import Any

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from worker.errors import OddsmithError
from worker.kafka.client import aiokafka_patches
from worker.kafka.client.cluster import Cluster

_NEVER = 2**31 - 1
_METADATA_AGE_MS = 10_000


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        app: Any = self.app
        session = app.cluster.kafka.session_timeout // 1000
        # The request to join lasts until a silent member's session has run out.
        timeout = max(app.cluster.options["request_timeout_ms"], 2 * session)
        return AIOKafkaConsumer(
            **app.cluster.options | {"request_timeout_ms": timeout, "retry_backoff_ms": 100},
            group_id=app.conf.id,
            partition_assignment_strategy=[app.assignor],
            enable_auto_commit=False,
            session_timeout_ms=session,
            rebalance_timeout_ms=session,
            heartbeat_interval_ms=session // 10,
            max_poll_interval_ms=_NEVER,
            metadata_max_age_ms=_METADATA_AGE_MS,
        )

    async def on_start(self) -> None:
        await super().on_start()
        await aiokafka_patches.stop_fetching(self._consumer)


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def verify_all_partitions_active(self) -> None:
        """Faust would report every partition as never fetched."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Boot(BootStrategy):
    def server(self) -> Any:
        """No producer, tables or conductor."""
        return [*self.web_server(), *self.agents(), self.app.consumer]


class Member(faust.App):
    """A Faust app that is told its partitions through `assign` and `unsettle`."""

    BootStrategy = _Boot

    def __init__(self, group: str, cluster: Cluster, **options: Any) -> None:
        super().__init__(group, **options)
        self.cluster = cluster

    def assign(self, partitions: set[TP]) -> None:
        """These are now this worker's, and no others."""

    def unsettle(self) -> None:
        """A rebalance has begun."""

    def check_membership(self) -> None:
        consumer: Any = self.consumer
        try:
            aiokafka_patches.check_membership(consumer._thread._consumer)
        except KafkaError as error:
            raise OddsmithError(f"group {self.conf.id} refuses this worker: {error!r}") from None

    async def leave_group(self) -> None:
        consumer: Any = self.consumer
        await consumer._thread.call_thread(consumer._thread._consumer.stop)

    async def on_first_start(self) -> None:
        """Faust would make a data folder."""

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.unsettle()

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.assign(assigned)
