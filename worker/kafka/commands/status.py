"""Where every tenant stands, from the broker alone. A restore only reads, and fences nobody."""

from worker.engine.status import TenantStatus
from worker.kafka.client.cluster import connect
from worker.kafka.client.topology import Topology
from worker.kafka.state.recovery import recover
from worker.settings import Settings


async def statuses(settings: Settings) -> list[TenantStatus]:
    """Every tenant, by name, as the end of the log leaves it."""
    found: list[TenantStatus] = []
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        for number in range(topology.counts["log"]):
            found += (await recover(cluster, topology, number, None)).engine.status()
    return sorted(found, key=lambda status: status.tenant)
