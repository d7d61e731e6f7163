"""Erases a tenant or an account, by an entry in the log."""

import secrets

from worker.engine.entries import Forget
from worker.errors import OddsmithError
from worker.kafka.client.cluster import connect
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.topology import Topology
from worker.kafka.client.writer import Writer
from worker.kafka.state.recovery import recover
from worker.settings import Settings


async def forget(settings: Settings, entry: Forget) -> int:
    """Append the entry to the log. Gives how many remembered decisions it erases."""
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        number = int(topology.route("log", [entry.tenant])[0])
        engine = (await recover(cluster, topology, number, None)).upgraded_engine()
        if entry.tenant not in engine.tenants:
            raise OddsmithError(f"there is no tenant {entry.tenant!r}; `oddsmith status` lists them")
        outbox = Outbox(topology)
        outbox.append(number, entry)
        async with Writer(cluster, settings.topics.group, f"forget-{secrets.token_hex(8)}") as writer:
            written = await writer.commit(outbox, {})
    before = len(engine.tenants[entry.tenant].decisions)
    engine.apply(written[topology.partition("log", number)], entry)
    return before - (0 if entry.account is None else len(engine.tenants[entry.tenant].decisions))
