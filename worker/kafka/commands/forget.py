"""Erases a tenant or an account, by an entry in the log."""

import asyncio
import secrets
import time
from dataclasses import dataclass

from worker.engine.core import Engine
from worker.engine.entries import Forget
from worker.errors import OddsmithError
from worker.kafka.client.cluster import Cluster, Partition, connect
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.topology import INPUTS, Topology
from worker.kafka.client.writer import Writer
from worker.kafka.commands.topic_configs import Lifetimes, lifetimes
from worker.kafka.state.recovery import recover
from worker.settings import Settings

_WAIT_SECONDS = 3


@dataclass(frozen=True)
class Erasure:
    decisions: int
    """How many remembered decisions it erases."""
    aggregates: int
    applied: bool
    """Whether a worker has applied the entry."""
    unread: int
    """Input offsets that were not yet in the log. The entry does not reach them."""
    lifetimes: Lifetimes


async def forget(settings: Settings, entry: Forget) -> Erasure:
    """Append the entry to the log, unless it would erase nothing."""
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        log = topology.partition("log", int(topology.route("log", [entry.tenant])[0]))
        engine = (await recover(cluster, topology, log.partition, None)).upgraded_engine()
        unread, kept = await _unread(cluster, topology), await lifetimes(cluster, settings.topics)
        waiting = f". No worker has yet taken in {unread:,} offsets of the input" if unread else ""
        if entry.tenant not in engine.tenants:
            raise OddsmithError(f"there is no tenant {entry.tenant!r}; `oddsmith status` lists them{waiting}")
        before = _held(engine, entry.tenant)
        engine.apply(max([engine.offset, *engine.ahead.values()]) + 1, entry)
        after = _held(engine, entry.tenant)
        if entry.account is not None and after == before:
            raise OddsmithError(
                f"tenant {entry.tenant!r} holds nothing of account {entry.account!r}, so nothing was erased"
                f"{waiting}"
            )
        outbox = Outbox(topology)
        outbox.append(log.partition, entry)
        async with Writer(cluster, settings.topics.group, f"forget-{secrets.token_hex(8)}") as writer:
            written = await writer.commit(outbox, {})
        applied = await _is_applied(cluster, settings.topics.group, log, written[log])
    return Erasure(before[0] - after[0], before[1] - after[1], applied, unread, kept)


def _held(engine: Engine, name: str) -> tuple[int, int]:
    """How many decisions and aggregates a tenant has."""
    if (tenant := engine.tenants.get(name)) is None:
        return 0, 0
    features = tenant.aggregates.features
    aggregates = sum(map(len, features.entities.values()))
    return len(tenant.decisions) + len(tenant.stubs), aggregates


async def _unread(cluster: Cluster, topology: Topology) -> int:
    inputs = topology.partitions(*INPUTS)
    committed = await cluster.starts(inputs) | await cluster.committed(topology.topics.group, inputs)
    return sum(max(0, end - committed[each]) for each, end in (await cluster.high_watermarks(inputs)).items())


async def _is_applied(cluster: Cluster, group: str, log: Partition, offset: int) -> bool:
    deadline = time.monotonic() + _WAIT_SECONDS
    while (await cluster.committed(group, [log])).get(log, 0) <= offset:
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.05)
    return True
