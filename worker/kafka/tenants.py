"""Status and erasure, from the broker alone. A restore only reads, and fences nobody."""

import secrets

from worker.engine.entries import Forget
from worker.engine.status import TenantStatus
from worker.errors import OddsmithError
from worker.kafka.cluster import connect
from worker.kafka.layout import Layout
from worker.kafka.outbox import Outbox
from worker.kafka.recovery import recover
from worker.kafka.writer import Writer
from worker.settings import Settings


async def statuses(settings: Settings) -> list[TenantStatus]:
    """Every tenant, by name, as the end of the log leaves it."""
    found: list[TenantStatus] = []
    async with connect(settings.kafka) as cluster:
        layout = await Layout.read(cluster, settings.topics)
        for number in range(layout.counts["log"]):
            found += (await recover(cluster, layout, number, None)).engine.status()
    return sorted(found, key=lambda status: status.tenant)


async def forget(settings: Settings, entry: Forget) -> int:
    """Append the entry to the log. Gives how many remembered decisions it erases."""
    async with connect(settings.kafka) as cluster:
        layout = await Layout.read(cluster, settings.topics)
        number = int(layout.route("log", [entry.tenant])[0])
        engine = (await recover(cluster, layout, number, None)).engine
        if entry.tenant not in engine.tenants:
            raise OddsmithError(f"there is no tenant {entry.tenant!r}; `oddsmith status` lists them")
        outbox = Outbox(layout)
        outbox.append(number, entry)
        async with Writer(cluster, settings.topics.group, f"forget-{secrets.token_hex(8)}") as writer:
            written = await writer.commit(outbox, {})
    before = len(engine.tenants[entry.tenant].memory)
    engine.apply(written[layout.partition("log", number)], entry)
    return before - (0 if entry.account is None else len(engine.tenants[entry.tenant].memory))
