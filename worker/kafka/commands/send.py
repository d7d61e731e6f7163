"""Puts rows from files on the input topics."""

import secrets
from collections.abc import Iterator

import numpy as np

from worker.kafka.client.cluster import connect
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.topology import INPUTS, Topology
from worker.kafka.client.writer import Writer
from worker.settings import Settings
from worker.settings.worker import Role
from worker.wire.batch import Batch
from worker.wire.incoming import Parser
from worker.wire.outgoing import Messages

_ROWS = 8192
"""In one Kafka transaction."""


async def send(settings: Settings, batches: dict[Role, Batch]) -> None:
    """Each batch is in time order, and they go out interleaved by time. Keying by tenant keeps that order."""
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics, INPUTS)
        async with Writer(cluster, settings.topics.group, f"send-{secrets.token_hex(8)}") as writer:
            for parts in _interleaved(batches):
                outbox = Outbox(topology)
                for role, part in parts.items():
                    outbox.publish(role, Messages(Parser.encode(part), part.tenants, part.rows["tenant"]))
                await writer.commit(outbox, {})


def _interleaved(batches: dict[Role, Batch]) -> Iterator[dict[Role, Batch]]:
    order = np.argsort(np.concatenate([batch.rows["time"] for batch in batches.values()]), kind="stable")
    for start in range(0, len(order), _ROWS):
        rows, parts = order[start : start + _ROWS], {}
        for role, batch in batches.items():
            own = rows[(rows >= 0) & (rows < len(batch))]
            if len(own):
                parts[role] = batch.take(own)
            rows = rows - len(batch)
        yield parts
