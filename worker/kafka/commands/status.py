"""Where every tenant stands, from the broker alone. It only reads, and fences nobody."""

import asyncio
import time

from worker.engine.status import TenantStatus
from worker.kafka.client.cluster import Cluster, connect, now
from worker.kafka.client.topology import Topology
from worker.kafka.state.recovery import recover
from worker.kafka.state.statuses import Statuses
from worker.settings import Settings
from worker.settings.duration import SECOND

_PATIENCE = 3.0
"""Seconds. A worker that takes longer over its tenants is not waited for."""
_POLL_SECONDS = 0.1


async def statuses(settings: Settings) -> tuple[list[TenantStatus], float]:
    """Every tenant by name, and by how many seconds that may trail the log."""
    found: list[TenantStatus] = []
    age = 0.0
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        ends = await cluster.ends(logs := topology.partitions("log"))
        told = await asyncio.gather(*(_told(cluster, topology, log.partition, ends[log]) for log in logs))
        for log, own in zip(logs, told, strict=True):
            if own is None:
                found += (await recover(cluster, topology, log.partition, None)).engine.status()
            else:
                found += own.tenants
                age = max(age, (now() - own.at) / SECOND if own.position < ends[log] else 0)
    return sorted(found, key=lambda status: status.tenant), age


async def _told(cluster: Cluster, topology: Topology, number: int, end: int) -> Statuses | None:
    """What a worker says of the log up to `end`, or the latest from one that is still at work."""
    state, began = topology.partition("state", number), time.monotonic()
    first = latest = await Statuses.latest(cluster, state)
    while first and latest and latest.position < end:
        if latest.every is None:
            return None
        if latest.every > _PATIENCE:
            return latest if now() - latest.at < 3 * latest.every * SECOND else None
        if time.monotonic() - began > latest.every + _PATIENCE:
            return latest if latest.at != first.at else None
        await asyncio.sleep(_POLL_SECONDS)
        latest = await Statuses.latest(cluster, state)
    return latest
