"""Puts past transactions and judgments through the log.

The command follows the log with an engine of its own, and appends that engine's refits. So it needs no
worker, and what it says of a tenant is what the first live transaction will find.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from worker.engine import entries
from worker.engine.core import Engine
from worker.engine.entries import ENGINE_VERSION, Judgments, Tick, Transactions
from worker.engine.state.judgment_join import WAITING
from worker.engine.status import TenantStatus, status
from worker.kafka.client.cluster import connect, now
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import Topology
from worker.kafka.client.writer import Writer
from worker.kafka.commands.history import History, LiveTenant, arrange
from worker.kafka.errors import UpgradeError
from worker.kafka.runtime.intake_task import route
from worker.kafka.state.recovery import recover
from worker.numeric import Array
from worker.refit.run import refit
from worker.settings import Settings
from worker.settings.engine import Coverage
from worker.wire.batch import Batch

_ROUNDS = 12
"""How often the history sees a refit. Some features rest on the probabilities given at the time."""
_ROWS = 16_384
"""In one Kafka transaction."""


@dataclass
class Bootstrapped:
    transactions: int = 0
    judgments: int = 0
    tenants: list[TenantStatus] = field(default_factory=list)
    """As a transaction made now would find them."""


async def bootstrap(
    settings: Settings,
    transactions: Batch,
    judgments: Batch,
    coverage: Coverage,
    progress: Callable[[int], object] = lambda rows: None,
) -> Bootstrapped:
    """`transactions` are in time order. If a tenant is already live, nothing is written."""
    done = Bootstrapped()
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        # One name, so that a second run fences the first and then finds all that it wrote.
        async with Writer(cluster, settings.topics.group, "bootstrap") as writer:
            feeds = []
            batches = transactions, judgments
            numbers = [topology.route("log", batch.tenants)[batch.rows["tenant"]] for batch in batches]
            for number in np.unique(numbers[0]).tolist():
                log, recovered = (
                    topology.partition("log", number),
                    await recover(cluster, topology, number, None),
                )
                if recovered.version != ENGINE_VERSION:
                    raise UpgradeError(f"{log} is still on engine {recovered.version}; run a worker first")
                own = (
                    batch.take(np.flatnonzero(n == number)) for batch, n in zip(batches, numbers, strict=True)
                )
                engine = recovered.engine
                reader = PartitionReader(cluster, log, engine.offset + 1)
                feeds.append(_Feed(engine, arrange(engine, *own), coverage, topology, reader, writer))
            while feeds:
                await feeds.pop().run(done, progress)
    done.tenants.sort(key=lambda each: each.tenant)
    return done


@dataclass
class _Feed:
    """One log partition's share of the history."""

    engine: Engine
    history: History
    coverage: Coverage
    topology: Topology
    reader: PartitionReader
    writer: Writer

    async def run(self, done: Bootstrapped, progress: Callable[[int], object]) -> None:
        history, names = self.history, self.history.transactions.tenants
        for part in np.array_split(history.order, _ROUNDS):
            for picks in self._steps(part):
                progress(await self._send(picks, done))
            await self._refit([name for name in names if self._is_due(name)])
        for picks in self._steps(history.tail):
            await self._send(picks, done)
        await self._refit([name for name in names if self._has_news(name)])
        done.tenants += [status(self.engine.tenants[name], now()) for name in names]

    def _steps(self, rows: Array) -> list[Array]:
        """Small enough that a step's judgments take at most half of any tenant's room to wait."""
        names = self.history.transactions.tenants
        ceiling = min(self.engine.settings.of(name).memory.ceiling for name in names)
        size = min(_ROWS, ceiling // 16 // WAITING.itemsize)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    async def _send(self, picks: Array, done: Bootstrapped) -> int:
        """Gives how many of the rows were transactions."""
        transactions, judgments = self.history.rows(picks)
        outbox, at, number = Outbox(self.topology), now(), self.reader.source.partition
        # Judgments go first, and the engine holds each until its own time.
        if len(judgments):
            route(judgments, partial(Judgments, at=at), outbox)
        if len(transactions):
            route(transactions, partial(Transactions, at=at, history=self.coverage), outbox)
        # No later judgment has been sent, so silence counts up to each tenant's clock. With no transaction
        # since the last tick, the judgments that the clock will never reach join too.
        tenants = sorted({*transactions.tenants, *judgments.tenants})
        outbox.append(number, Tick("refit", at, judgments_heard=at, tenants=tenants))
        await self._commit(outbox)
        done.transactions += len(transactions)
        done.judgments += len(judgments)
        return len(transactions)

    def _is_due(self, name: str) -> bool:
        return name in self.engine.tenants and self.engine.tenants[name].due

    def _has_news(self, name: str) -> bool:
        tenant = self.engine.tenants[name]
        model, clock = tenant.model, tenant.clock
        fresh = (clock["judged"], tenant.now) != (model.fitted_on, model.refitted_at)
        return bool(fresh and model.warm and clock["heard_at"])

    async def _refit(self, names: list[str]) -> None:
        outbox = Outbox(self.topology)
        for name in names:
            entry = await asyncio.to_thread(refit, self.engine.evidence(name))
            outbox.append(self.reader.source.partition, entry)
        if outbox:
            await self._commit(outbox)

    async def _commit(self, outbox: Outbox) -> None:
        """Write, and apply the log up to there: workers' entries come in between."""
        written = (await self.writer.commit(outbox, {}))[self.reader.source]
        ours = set(self.history.transactions.tenants)
        while self.reader.position <= written:
            for record in (await self.reader.read(wait=0.5)).items:
                entry = entries.decode(record.value or b"")
                live = isinstance(entry, Transactions) and not entry.history and entry.batch.tenants
                if live and (both := ours.intersection(live)):
                    raise LiveTenant(min(both))
                self.engine.apply(record.offset, entry, silent=True)
