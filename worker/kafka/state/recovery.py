"""An engine as it stood at some log offset: the last snapshot, then the log, silently."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from worker.engine import entries, snapshot
from worker.engine.core import Engine
from worker.engine.entries import (
    ENGINE_VERSION,
    Entry,
    Genesis,
    Judgments,
    LogError,
    NewerLog,
    Refit,
    Transactions,
)
from worker.engine.snapshot import SnapshotError
from worker.errors import OddsmithError
from worker.kafka.client.cluster import Cluster, Partition
from worker.kafka.client.reader import PartitionReader
from worker.kafka.client.topology import ROUTING, Topology
from worker.kafka.errors import TopicError, UpgradeError
from worker.kafka.state.topic import ManifestKey, Stored
from worker.numeric import Array


class EntryError(OddsmithError):
    """An entry of the log crashed the engine."""

    def __init__(self, log: Partition, offset: int, cause: Exception) -> None:
        super().__init__(
            f"offset {offset} of {log} cannot be applied ({type(cause).__name__}). To go on without it, "
            f"run `oddsmith skip {log.partition} {offset}`"
        )
        self.offset = offset


@contextmanager
def blaming(log: Partition, offset: int) -> Iterator[None]:
    try:
        yield
    except NewerLog:
        raise
    except Exception as error:
        raise EntryError(log, offset, error) from error


@dataclass
class Recovered:
    engine: Engine
    version: int
    """The engine version that made this state."""
    stored: Stored
    rows: int = 0
    """How many transactions and judgments were applied on top of the snapshot."""
    rescored: dict[str, list[Array]] = field(default_factory=dict)
    """For each tenant, the hashed ids of what an older engine decided and this one went over."""
    rescored_from: int | None = None
    """When the first of those was logged, in milliseconds."""

    def note_foreign(self, entry: Entry, timestamp: int) -> None:
        if isinstance(entry, Transactions) and not entry.history:
            self.rescored_from = self.rescored_from or timestamp
            keys = self.engine.hasher.of_batch(entry.batch)["id"]
            for name, rows in entry.batch.by_tenant():
                self.rescored.setdefault(name, []).append(keys[rows])

    def upgraded_engine(self) -> Engine:
        """For a command that writes to the log, which workers of an older release could not read."""
        if self.version != ENGINE_VERSION:
            raise UpgradeError(
                f"the log is still on engine {self.version}. Stop the older workers, and start one of this "
                "release with `oddsmith run` first"
            )
        return self.engine


def rows_of(entry: Entry) -> int:
    return len(entry.batch) if isinstance(entry, Transactions | Judgments) else 0


async def recover(
    cluster: Cluster,
    topology: Topology,
    number: int,
    end: int | None,
    beat: Callable[[], None] = lambda: None,
) -> Recovered:
    """Apply the entries of a log partition before offset `end`, or with None all of them. It only reads."""
    log, state = topology.partition("log", number), topology.partition("state", number)
    stored = await Stored.read(cluster, state, beat)
    if key := stored.latest:
        _refuse_newer(log, key.engine)
        engine, settled = await asyncio.to_thread(_restore, state, stored, key)
        if end is not None and end <= settled:
            raise TopicError(
                f"the snapshot in {state} reaches offset {settled} of {log}, past the committed {end}: "
                "the log was recreated or the group's offset was moved back. Put the offset back, or delete "
                "the log and state topics and run `oddsmith topics` to start afresh"
            )
        recovered, start = Recovered(engine, key.engine, stored), key.start
    else:
        offset, genesis = await first_entry(cluster, log)
        _refuse_newer(log, genesis.engine)
        recovered, start = Recovered(Engine(genesis), genesis.engine, stored), offset + 1
        recovered.engine.apply(offset, genesis, silent=True)
    _check_routing(topology, recovered.engine.genesis)
    if end is None:
        end = (await cluster.ends([log]))[log]
    async for records in PartitionReader(cluster, log, start).until(end):
        for record in records.items:
            with blaming(log, record.offset):
                entry = entries.read(record.offset, record.value or b"", stored.skips)
                if recovered.version != ENGINE_VERSION:
                    recovered.note_foreign(entry, record.timestamp)
                    if isinstance(entry, Refit):  # it fits scores that another engine gave
                        continue
                recovered.engine.apply(record.offset, entry, silent=True)
            recovered.rows += rows_of(entry)
        beat()
    return recovered


async def first_entry(cluster: Cluster, log: Partition) -> tuple[int, Genesis]:
    if (await cluster.starts([log]))[log] > 0:
        raise TopicError(
            f"the beginning of {log} has expired and the state topic has no snapshot of it. Bring the state "
            "topic back, or delete the log and state topics and run `oddsmith topics` to start afresh"
        )
    async for records in PartitionReader(cluster, log, 0).until((await cluster.ends([log]))[log]):
        for record in records.items:
            if isinstance(entry := entries.decode(record.value or b""), Genesis):
                return record.offset, entry
            raise LogError(f"{log} does not begin with a genesis; point topics.log at a topic of its own")
    raise TopicError(f"{log} is empty; run `oddsmith topics`")


def _restore(state: Partition, stored: Stored, key: ManifestKey) -> tuple[Engine, int]:
    try:
        manifest = stored.manifests[key]
        return snapshot.restore(manifest, stored.chunks), snapshot.describe(manifest).settled
    except SnapshotError as error:
        raise TopicError(
            f"{key.encoded.decode()} in {state}: {error}. If no newer release wrote it, "
            "send that key a tombstone, to rebuild from a checkpoint or the log"
        ) from None


def _refuse_newer(log: Partition, version: int) -> None:
    if version > ENGINE_VERSION:
        raise UpgradeError(
            f"{log} has moved on to engine {version} and this is {ENGINE_VERSION}; upgrade oddsmith"
        )


def _check_routing(topology: Topology, genesis: Genesis) -> None:
    if genesis.partitions != topology.counts["log"]:
        raise topology.grown()
    if genesis.routing != ROUTING:
        raise UpgradeError(
            f"the log routes tenants by {genesis.routing}, which is unknown here; upgrade oddsmith"
        )
