"""The Faust app: the intake and scoring agents, the timers, and a task for each assigned partition."""

import asyncio
import time
from collections.abc import AsyncIterable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import mode
from faust.types import TP
from faust.web.base import BlueprintManager

from worker.kafka.client.cluster import Partition
from worker.kafka.client.topology import INPUTS
from worker.kafka.errors import Interrupted
from worker.kafka.monitoring.logs import log
from worker.kafka.monitoring.tenant_gauges import measure_tenants
from worker.kafka.runtime.faust_membership import Member
from worker.kafka.runtime.group_offsets import GroupOffsets
from worker.kafka.runtime.intake_task import IntakeTask
from worker.kafka.runtime.partition_task import Context, PartitionTask, Step
from worker.kafka.runtime.refit_pool import RefitPool
from worker.kafka.runtime.scoring_task import ScoringTask, Timer
from worker.kafka.runtime.time_alignment import TimeAlignment
from worker.registry.client import Registry
from worker.settings import Settings
from worker.settings.duration import MINUTE, SECOND

_STEPS_AT_ONCE = 8
"""For each agent. More would only keep each transaction open for longer."""
_STATUS_SHARE = 0.02
"""Of a core, at most, for keeping the tenants' statuses current."""


class _Request(NamedTuple):
    step: Step
    outcome: asyncio.Future[None]


async def _agent(requests: AsyncIterable[_Request]) -> None:
    """One event is one step, and so one Kafka transaction. The partition's task answers for a failure."""
    async for request in requests:
        try:
            await request.step()
            request.outcome.set_result(None)
        except Exception as error:
            request.outcome.set_exception(error)
        del request  # it holds a step's records


async def _perform(channel: Any, step: Step) -> None:
    request = _Request(step, asyncio.get_running_loop().create_future())
    await channel.put(request)
    await request.outcome


class App(Member):
    def __init__(self, settings: Settings, group_offsets: GroupOffsets) -> None:
        super().__init__(
            settings.topics.group,
            group_offsets.cluster,
            loop=asyncio.get_running_loop(),
            broker="kafka://",  # only picks the driver: the address comes from the cluster
            env_prefix="ODDSMITH_FAUST_",  # a prefix that the settings refuse, so no variable reaches Faust
            agent_supervisor=mode.CrashingSupervisor,
            web_bind=settings.web.host,
            web_port=settings.web.port or None,
            web_enabled=settings.web.port > 0,
        )
        self.web.blueprints = BlueprintManager()
        self.settings = settings
        self.group_offsets = group_offsets
        self.assigned: dict[Partition, PartitionTask] = {}
        self.ending: asyncio.Future[BaseException | None] = self.loop.create_future()
        """Done when the worker should stop, with the cause if that is a failure."""
        self._running: dict[PartitionTask, asyncio.Task[None]] = {}
        self._settled = asyncio.Event()
        self._settled_at = time.monotonic()
        self._refits, self._registry = RefitPool(), Registry.of(settings)
        self._alignment = TimeAlignment(group_offsets, settings.kafka.disorder)
        self._intake, self._scoring = self._add_agent("intake"), self._add_agent("scoring")
        self._add_timer("roll", max(SECOND, min(MINUTE, settings.forest.max_age)))
        self._add_timer("refit", settings.calibration.every)
        self.task(self._inspect)
        self.task(self._tell_statuses)

    @property
    def scoring_tasks(self) -> list[ScoringTask]:
        return [task for task in self.assigned.values() if isinstance(task, ScoringTask)]

    @property
    def settled(self) -> bool:
        """Whether it is in the group, with no rebalance under way."""
        return self._settled.is_set()

    def stalls(self) -> dict[str, float]:
        """For each part of the worker, the seconds since it last made progress. Any thread may ask."""
        at = time.monotonic()
        stalls = {str(task.source): at - task.progressed for task in list(self._running)}
        return stalls | {"group membership": at - self._settled_at}

    def end(self, cause: BaseException | None = None) -> None:
        if not self.ending.done():
            self.ending.set_result(cause)

    async def on_started(self) -> None:
        await super().on_started()
        self.flow_control.resume()
        await self.consumer.subscribe([self.settings.topics.name(role) for role in (*INPUTS, "log")])

    async def crash(self, reason: BaseException) -> None:
        self.end(reason)

    def unsettle(self) -> None:
        """Tasks work on through a rebalance: it is fencing that keeps two from both committing."""
        self._settled.clear()

    def assign(self, partitions: set[TP]) -> None:
        if self.ending.done():
            return
        ours = self.group_offsets.owned = {Partition(*partition) for partition in partitions}
        for source in self.assigned.keys() - ours:
            self.assigned.pop(source).leave(save=False)
        for source in ours - self.assigned.keys():
            task = self.assigned[source] = self._new_task(source)
            self._running[task] = asyncio.create_task(self._supervise(task))
        self._settled.set()
        log.info("partitions assigned", partitions=sorted(map(str, ours)))

    async def release(self, *, orderly: bool) -> None:
        """Let each partition finish its step. After a failure the topics may not be fit for a snapshot."""
        for task in self.assigned.values():
            task.leave(save=orderly)
        await asyncio.gather(*self._running.values())

    def _new_task(self, source: Partition) -> PartitionTask:
        if source.topic == self.settings.topics.name("log"):
            return ScoringTask(source, self._scoring, self._refits)
        return IntakeTask(source, self._intake, self._alignment, self._registry)

    async def _supervise(self, task: PartitionTask) -> None:
        try:
            await task.run()
        except Exception as error:
            self.end(error)
        finally:
            del self._running[task]

    def _add_agent(self, name: str) -> Context:
        channel = self.channel()
        agent = self.agent(channel, name=name, concurrency=_STEPS_AT_ONCE)
        agent(_agent)
        return Context(self.settings, self.group_offsets, self._settled, partial(_perform, channel))

    def _add_timer(self, timer: Timer, interval: int) -> None:
        async def fire() -> None:
            for task in self.scoring_tasks:
                task.tick(timer)

        self.timer(interval / SECOND, name=timer)(fire)

    async def _inspect(self) -> None:
        while not self.ending.done():
            try:
                self.check_membership()
                await self.group_offsets.inspect()
            except Interrupted as error:
                log.warning("inspection interrupted", cause=error)
            except Exception as error:
                self.end(error)
            if self.settled:
                self._settled_at = time.monotonic()
            await asyncio.sleep(1)

    async def _tell_statuses(self) -> None:
        rest = 1.0
        while not self.ending.done():
            spent = sum([await task.refresh_statuses(rest) for task in self.scoring_tasks])
            await measure_tenants(chain(*(task.statuses for task in self.scoring_tasks)))
            await asyncio.sleep(rest := max(1, spent / _STATUS_SHARE))
