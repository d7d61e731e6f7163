"""The Faust app: the intake and scoring agents, the timers, and an owner for each assigned partition."""

import asyncio
import time
from collections.abc import AsyncIterable
from functools import partial
from typing import Any, NamedTuple

import mode
from faust.types import TP
from faust.web.base import BlueprintManager

from worker.kafka.cluster import Partition
from worker.kafka.errors import Interrupted
from worker.kafka.holdback import Holdback
from worker.kafka.intake import Intake
from worker.kafka.layout import INPUTS
from worker.kafka.logs import log
from worker.kafka.member import Member
from worker.kafka.owner import Context, Owner, Step
from worker.kafka.refits import Refits
from worker.kafka.scoring import Scoring, Timer
from worker.kafka.survey import Survey
from worker.settings import Settings
from worker.settings.duration import MINUTE, SECOND

_STEPS_AT_ONCE = 8
"""For each agent. More would only keep each transaction open for longer."""


class _Request(NamedTuple):
    step: Step
    outcome: asyncio.Future[None]


async def _agent(requests: AsyncIterable[_Request]) -> None:
    """One event is one step, and so one Kafka transaction. Its owner answers for a failure."""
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
    def __init__(self, settings: Settings, survey: Survey) -> None:
        super().__init__(
            settings.topics.group,
            survey.cluster,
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
        self.survey = survey
        self.owners: dict[Partition, Owner] = {}
        self.ending: asyncio.Future[BaseException | None] = self.loop.create_future()
        """Done when the worker should stop, with the cause if that is a failure."""
        self._running: dict[Owner, asyncio.Task[None]] = {}
        self._settled = asyncio.Event()
        self._settled_at = time.monotonic()
        self._refits = Refits()
        self._holdback = Holdback(survey, settings.kafka.disorder)
        self._intake, self._scoring = self._add_agent("intake"), self._add_agent("scoring")
        self._add_timer("roll", max(SECOND, min(MINUTE, settings.forest.max_age)))
        self._add_timer("refit", settings.calibration.every)
        self.task(self._inspect)

    @property
    def scorers(self) -> list[Scoring]:
        return [owner for owner in self.owners.values() if isinstance(owner, Scoring)]

    @property
    def settled(self) -> bool:
        """Whether it is in the group, with no rebalance under way."""
        return self._settled.is_set()

    def stalls(self) -> dict[str, float]:
        """For each part of the worker, the seconds since it last made progress. Any thread may ask."""
        at = time.monotonic()
        stalls = {str(owner.source): at - owner.progressed for owner in list(self._running)}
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
        """Owners work on through a rebalance: it is fencing that keeps two from both committing."""
        self._settled.clear()

    def assign(self, partitions: set[TP]) -> None:
        if self.ending.done():
            return
        assigned = {Partition(*partition) for partition in partitions}
        for source in self.owners.keys() - assigned:
            self.owners.pop(source).leave(save=False)
        for source in assigned - self.owners.keys():
            owner = self.owners[source] = self._new_owner(source)
            self._running[owner] = asyncio.create_task(self._own(owner))
        self._settled.set()
        log.info("partitions assigned", partitions=sorted(map(str, assigned)))

    async def release(self, *, orderly: bool) -> None:
        """Let each partition finish its step. After a failure the topics may not be fit for a snapshot."""
        for owner in self.owners.values():
            owner.leave(save=orderly)
        await asyncio.gather(*self._running.values())

    def _new_owner(self, source: Partition) -> Owner:
        if source.topic == self.settings.topics.name("log"):
            return Scoring(source, self._scoring, self._refits)
        return Intake(source, self._intake, self._holdback)

    async def _own(self, owner: Owner) -> None:
        try:
            await owner.run()
        except Exception as error:
            self.end(error)
        finally:
            del self._running[owner]

    def _add_agent(self, name: str) -> Context:
        channel = self.channel()
        agent = self.agent(channel, name=name, concurrency=_STEPS_AT_ONCE)
        agent(_agent)
        return Context(self.settings, self.survey, self._settled, partial(_perform, channel))

    def _add_timer(self, timer: Timer, interval: int) -> None:
        async def fire() -> None:
            for scorer in self.scorers:
                scorer.tick(timer)

        self.timer(interval / SECOND, name=timer)(fire)

    async def _inspect(self) -> None:
        while not self.ending.done():
            try:
                self.check_membership()
                await self.survey.inspect()
            except Interrupted as error:
                log.warning("survey interrupted", cause=error)
            except Exception as error:
                self.end(error)
            if self.settled:
                self._settled_at = time.monotonic()
            await asyncio.sleep(1)
