"""Changes the engine's settings, by an entry in every partition of the log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from worker.engine.entries import Configure
from worker.engine.tenant import Outcome
from worker.kafka.client.cluster import connect
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.topology import Topology
from worker.kafka.client.writer import Writer
from worker.kafka.state.recovery import recover
from worker.settings import EngineSettings, Settings


@dataclass
class Change:
    differences: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """Each key that changes, with its old and new value."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """What it means for each tenant."""


async def configure(
    settings: Settings, revise: Callable[[EngineSettings], EngineSettings], dry_run: bool
) -> Change:
    """`revise` makes the new engine settings from the log's current ones."""
    change = Change()
    async with connect(settings.kafka) as cluster:
        topology = await Topology.read(cluster, settings.topics)
        outbox, wanted = Outbox(topology), None
        for number in range(topology.counts["log"]):
            recovered = await recover(cluster, topology, number, None)
            engine = recovered.engine if dry_run else recovered.upgraded_engine()
            wanted = wanted or revise(engine.settings)
            change.differences |= engine.settings.differences(wanted)
            change.outcomes |= engine.preview(wanted)
            outbox.append(number, Configure(wanted.to_dict()))
        if change.differences and not dry_run:
            async with Writer(cluster, settings.topics.group, "command") as writer:
                await writer.commit(outbox, {})
    return change
