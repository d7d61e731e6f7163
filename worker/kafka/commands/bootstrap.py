"""Puts past transactions and judgments through the log.

The command follows the log with an engine of its own, and appends that engine's refits. So it needs no
worker, and what it says of a tenant is what the first live transaction will find.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from worker.engine import entries
from worker.engine.entries import Entry, Judgments, Tick, Transactions
from worker.engine.state.judgment_heap import WAITING
from worker.engine.status import TenantStatus, status
from worker.kafka.client.cluster import connect, now
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import Topology
from worker.kafka.client.writer import Writer
from worker.kafka.commands.history import History, LiveTenant, arrange
from worker.kafka.state.recovery import recover
from worker.numeric import Array
from worker.scorer.driver import Driver
from worker.settings import EngineSettings, Settings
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


async def logged_settings(settings: Settings) -> EngineSettings:
    """The engine's settings in force, which every partition of the log has alike."""
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        return (await recover(cluster, topology, 0, None)).engine.settings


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
                log = topology.partition("log", number)
                engine = (await recover(cluster, topology, number, None)).upgraded_engine()
                own = (
                    batch.take(np.flatnonzero(n == number)) for batch, n in zip(batches, numbers, strict=True)
                )
                reader = PartitionReader(cluster, log, engine.offset + 1)
                history = arrange(engine, *own)
                shared = _SharedLog(
                    asyncio.get_running_loop(), topology, reader, writer, set(history.tenants)
                )
                feeds.append(_Feed(Driver(engine, shared), history, coverage))
            while feeds:
                await asyncio.to_thread(feeds.pop().run, done, progress)
    done.tenants.sort(key=lambda each: each.tenant)
    return done


@dataclass
class _Feed:
    """One log partition's share of the history."""

    driver: Driver
    history: History
    coverage: Coverage

    def run(self, done: Bootstrapped, progress: Callable[[int], object]) -> None:
        history, tenants = self.history, self.driver.engine.tenants
        for part in np.array_split(history.order, _ROUNDS):
            for picks in self._steps(part):
                progress(self._send(picks, done))
            self.driver.refit(name for name in history.tenants if name in tenants and tenants[name].due)
        for picks in self._steps(history.tail):
            self._send(picks, done)
        self.driver.refit(name for name in history.tenants if tenants[name].has_news)
        done.tenants += [status(tenants[name], now()) for name in history.tenants]

    def _steps(self, rows: Array) -> list[Array]:
        """Small enough that a step's judgments take at most half of any tenant's room to wait."""
        ceiling = min(self.driver.engine.settings.of(name).memory.ceiling for name in self.history.tenants)
        size = min(_ROWS, ceiling // 16 // WAITING.itemsize)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _send(self, picks: Array, done: Bootstrapped) -> int:
        """Gives how many of the rows were transactions."""
        (transactions, judgments), at = self.history.rows(picks), now()
        tenants = sorted({*transactions.tenants, *judgments.tenants})
        self.driver.append(
            # Judgments go first, and the engine holds each until its own time.
            Judgments(judgments, at),
            Transactions(transactions, at, self.coverage),
            # No later judgment has been sent, so silence counts up to each tenant's clock. With no
            # transaction since the last tick, the judgments that the clock will never reach join too.
            Tick("refit", at, judgments_watermark=at, tenants=tenants),
        )
        done.transactions += len(transactions)
        done.judgments += len(judgments)
        return len(transactions)


@dataclass
class _SharedLog:
    """A partition of the log that workers write to as well, for a driver on another thread."""

    loop: asyncio.AbstractEventLoop
    topology: Topology
    reader: PartitionReader
    writer: Writer
    tenants: set[str]
    """Those that must not go live meanwhile."""

    def __call__(self, appended: Sequence[Entry]) -> list[tuple[int, Entry]]:
        return asyncio.run_coroutine_threadsafe(self._append(appended), self.loop).result()

    async def _append(self, appended: Sequence[Entry]) -> list[tuple[int, Entry]]:
        outbox, source, logged = Outbox(self.topology), self.reader.source, []
        for entry in appended:
            outbox.append(source.partition, entry)
        written = (await self.writer.commit(outbox, {}))[source]
        while self.reader.position <= written:
            for record in (await self.reader.read(wait=0.5)).items:
                entry = entries.decode(record.value or b"")
                live = isinstance(entry, Transactions) and not entry.history and entry.batch.tenants
                if live and (both := self.tenants.intersection(live)):
                    raise LiveTenant(min(both))
                logged.append((record.offset, entry))
        return logged
