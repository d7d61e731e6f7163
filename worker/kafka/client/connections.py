"""aiokafka's connections to the brokers, made to obey quotas and to leave a frozen broker.

A frozen broker accepts connections and never answers. aiokafka waits a whole request timeout for it each
time, and lets no other connection open meanwhile. This overrides its private parts.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import CloseReason, collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from worker.kafka.client.throttle import Throttle

FETCHES = max(ConnectionGroup) + 1
"""A broker answers a connection in order, so fetches, which wait and are throttled, have their own."""

_Ask = Callable[[], Awaitable[Any]]

_HEAD_START_SECONDS = 0.25
_SUSPECT_SECONDS = 1.0
_SECURITY = (
    "security_protocol",
    "ssl_context",
    "sasl_mechanism",
    "sasl_plain_username",
    "sasl_plain_password",
    "sasl_oauth_token_provider",
)


class Connections(AIOKafkaClient):  # type: ignore[misc]
    """What any broker can tell is asked of several. What only one can is awaited until a broker is lost."""

    _get_conn_lock = nullcontext()

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.throttle = Throttle()
        self._secured = {name: options[name] for name in _SECURITY if name in options}
        self._opening: dict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._responsive: int | None = None

    @property
    def addresses(self) -> list[str]:
        """Of the live brokers, with the last to answer first."""
        hosts = ((broker.host, broker.port) for broker in self._brokers())
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in hosts]

    async def bootstrap(self) -> None:
        request = MetadataRequest([])
        self.cluster.update_metadata(await _first(self._seeds(request)))
        # It shows which broker answers: a frozen one is listed until its session runs out.
        await self._learn(self.cluster, request)
        self._sync_task: asyncio.Task[None] = self._sync_task or asyncio.create_task(self._md_synchronizer())

    async def close(self) -> None:
        for key in list(self._conns):
            self._drop(key)
        await super().close()

    def get_random_node(self) -> int:
        return int(self._brokers()[0].nodeId)

    async def send(self, node_id: int, request: Any, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        await self.throttle.wait((node_id, group))
        # An idle fetch is meant to take long, so it is checked on less often.
        period = max(_SUSPECT_SECONDS, getattr(request, "_max_wait_ms", 0) / 1000 / 3)
        async with self._while_listed(node_id, group, period):
            answer = await super().send(node_id, request, group=group)
        if milliseconds := getattr(answer, "throttle_time_ms", 0):
            self.throttle.note((node_id, group), milliseconds / 1000)
        return answer

    async def _get_conn(
        self, node_id: int, *, group: int = ConnectionGroup.DEFAULT, no_hint: bool = False
    ) -> Any:
        connection = self._conns.get((node_id, group))
        if connection and connection.connected() and not connection.expiring:
            return connection
        try:
            async with self._while_listed(node_id, group), self._opening[node_id, group]:
                if (connection := self._conns.get((node_id, group))) and connection.expiring:
                    await connection.retire()
                return await super()._get_conn(node_id, group=group)
        except errors.RequestTimedOutError:
            return None

    async def _metadata_update(self, cluster_metadata: Any, topics: Collection[str] | None) -> bool:
        try:
            # Asking about a deleted topic must not bring it back, empty and with the broker's defaults.
            request = (
                MetadataRequest(list(topics), allow_auto_topic_creation=False)
                if topics
                else MetadataRequest()
            )
            await self._learn(cluster_metadata, request)
        except errors.KafkaError:
            cluster_metadata.failed_update(None)
            return False
        return True

    async def _learn(self, cluster_metadata: Any, request: Any) -> None:
        async def ask(node: int) -> Any:
            answer = _with_brokers(await self.send(node, request))
            self._responsive = node
            return answer

        # The seeds come last, for when every broker has moved.
        asks: list[_Ask] = [partial(ask, broker.nodeId) for broker in self._brokers()]
        cluster_metadata.update_metadata(await _first(asks + self._seeds(request)))

    def _brokers(self) -> list[Any]:
        # A set's order would send every worker to the same broker.
        return sorted(
            self.cluster.brokers(), key=lambda b: (b.nodeId != self._responsive, hash((id(self), b)))
        )

    def _seeds(self, request: Any) -> list[_Ask]:
        async def ask(host: str, port: int) -> Any:
            options = {"client_id": self._client_id, "request_timeout_ms": self._request_timeout_ms}
            connection = await create_conn(host, port, **options, **self._secured)
            try:
                return _with_brokers(await connection.send(request))
            finally:
                connection.close()

        hosts = collect_hosts(self._bootstrap_servers, randomize=False)
        return [partial(ask, host, port) for host, port, _ in hosts]

    @asynccontextmanager
    async def _while_listed(
        self, node: int, group: int, period: float = _SUSPECT_SECONDS
    ) -> AsyncIterator[None]:
        """Every `period` seconds of a wait, ask whether the cluster has given a broker up.

        Any broker's loss ends the wait, because a live one may itself be waiting for the lost one.
        """
        listed = {node, *(broker.nodeId for broker in self.cluster.brokers())}
        timers: list[asyncio.TimerHandle] = []
        try:
            async with asyncio.timeout(None) as limit:
                self._check(listed, limit, period, timers)
                yield
        except TimeoutError:
            self._drop((node, group))
            raise errors.RequestTimedOutError(f"no answer from broker {node}") from None
        finally:
            timers[-1].cancel()

    def _check(
        self, listed: set[int], limit: asyncio.Timeout, period: float, timers: list[asyncio.TimerHandle]
    ) -> None:
        # No closure: one that names itself is a cycle, which would keep each answer until a collection.
        if timers and not all(map(self.cluster.broker_metadata, listed)):
            limit.reschedule(0)
            return
        if timers:
            self.force_metadata_update()
        timers.append(
            asyncio.get_running_loop().call_later(period, self._check, listed, limit, period, timers)
        )

    def _drop(self, key: tuple[int, int]) -> None:
        """An orderly close would wait for the broker. The entry stays, because aiokafka looks it up."""
        if (connection := self._conns.get(key)) and connection._writer:
            connection._writer.transport.abort()
            connection.close(reason=CloseReason.SHUTDOWN)


def _with_brokers(metadata: Any) -> Any:
    if not metadata.brokers:
        raise errors.MetadataEmptyBrokerList("it is still starting")
    return metadata


async def _first(asks: Iterable[_Ask]) -> Any:
    """The first answer. Each is asked once the one before has failed or has had a head start."""
    waiting, causes = list(asks), []
    running: set[asyncio.Future[Any]] = set()
    try:
        while waiting or running:
            if waiting:
                running.add(asyncio.ensure_future(waiting.pop(0)()))
            timeout = _HEAD_START_SECONDS if waiting else None
            done, running = await asyncio.wait(running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            causes += [cause for task in done if (cause := task.exception())]
            for task in done:
                if not task.exception():
                    return task.result()
    finally:
        for task in running:
            task.cancel()
            task.add_done_callback(lambda task: task.cancelled() or task.exception())
    raise errors.KafkaConnectionError(str(causes[0]) or "no answer")
