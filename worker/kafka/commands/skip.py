"""Takes a partition of the log past an entry that crashes the engine."""

from worker.engine import entries
from worker.engine.entries import Skip
from worker.errors import OddsmithError
from worker.kafka.client.cluster import Cluster, connect
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import Topology
from worker.kafka.client.writer import Writer
from worker.kafka.state.recovery import EntryError, first_entry, recover
from worker.kafka.state.topic import skip_key
from worker.settings import Settings


async def skip(settings: Settings, number: int, offset: int) -> int:
    """Gives how many rows the entry holds."""
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        if number >= topology.counts["log"]:
            raise OddsmithError(f"the log has only {topology.counts['log']} partitions")
        log = topology.partition("log", number)
        found = (await PartitionReader(cluster, log, offset).read()).items[:1]
        if not found or found[0].offset != offset:
            raise OddsmithError(f"{log} has no entry at offset {offset}")
        if (await cluster.starts([log]))[log] == 0 and (await first_entry(cluster, log))[0] == offset:
            raise OddsmithError("that entry begins the log, and nothing can be applied without it")
        # Under the scoring task's own name: that fences it, so it reads the state topic again first.
        async with Writer(cluster, settings.topics.group, f"{log.topic}-{number}") as writer:
            if offset < (await cluster.committed(settings.topics.group, [log])).get(log, 0):
                await _require_failure(cluster, topology, number, offset)
            outbox = Outbox(topology)
            # A worker must know before it reaches the entry, and the log's own record comes after it.
            outbox.put("state", number, skip_key(offset), b"")
            outbox.append(number, Skip(offset))
            await writer.commit(outbox, {})
    return len(getattr(entries.read(offset, found[0].value or b"", [offset]), "batch", None) or ())


async def _require_failure(cluster: Cluster, topology: Topology, number: int, offset: int) -> None:
    """An entry whose outputs are published may be skipped only if a restore cannot get past it."""
    try:
        await recover(cluster, topology, number, None)
    except EntryError as error:
        if error.offset == offset:
            return
    raise OddsmithError(f"offset {offset} has been applied, and its outputs are published")
