"""Which snapshots are kept. No broker is involved."""

import msgspec
import orjson
import pytest
from aiokafka.record.memory_records import MemoryRecords

from tests.kafka.traffic import START, transactions
from worker.engine import snapshot
from worker.engine.core import Engine
from worker.engine.entries import ENGINE_VERSION, Genesis, Transactions
from worker.kafka.client.cluster import Partition
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.topology import ROUTING, Topology
from worker.kafka.state import snapshots
from worker.kafka.state.recovery import Recovered
from worker.kafka.state.snapshots import Snapshots
from worker.kafka.state.topic import Stored
from worker.settings.duration import DAY, MINUTE, SECOND
from worker.settings.input import InputSettings
from worker.settings.worker import ROLES, SnapshotSettings, TopicSettings
from worker.wire.batch import Origin
from worker.wire.incoming import Parser


class Shelf:
    """An engine, its snapshots, and what they would leave in the state topic."""

    def __init__(self):
        self.now, self.stored = 0, Stored()
        self.engine = Engine(Genesis(bytes(32), ROUTING, 1, {}))

    def reopen(self, **settings):
        recovered = Recovered(self.engine, ENGINE_VERSION, self.stored)
        chosen = msgspec.structs.replace(SnapshotSettings(), **settings)
        self.snapshots = Snapshots(Partition("log", 0), chosen, recovered)

    def score(self, offset, tenants):
        rows = list(map(orjson.dumps, transactions(offset * 100, offset * 100 + 100, tenants)))
        batch, _ = Parser(InputSettings()).transactions(rows, range(100), Origin("in", 0))
        self.engine.apply(offset, Transactions(batch, START * SECOND + DAY))

    def snapshot(self, log_start=0):
        """How many bytes it wrote."""
        outbox, size = Outbox(Topology(TopicSettings(), dict.fromkeys(ROLES, 1))), 0
        self.snapshots.begin(self.engine.offset + 1)
        while self.snapshots.running:
            self.snapshots.write(outbox, 0, log_start)
        (batches,) = outbox.batches("none").values()
        for batch in batches:
            for record in MemoryRecords(bytes(batch._build())).next_batch():
                self.stored._put(record.key, record.value, self.now)
                size += len(record.value or b"")
        needed = [snapshot.names(manifest, self.stored.chunks) for manifest in self.stored.manifests.values()]
        assert set(self.stored.chunks) == set.union(*needed)
        return size

    def kept(self):
        return [(label.start, label.checkpoint) for label in sorted(self.stored.manifests)]


@pytest.fixture
def shelf(monkeypatch):
    shelf = Shelf()
    monkeypatch.setattr(snapshots, "now", lambda: shelf.now)
    shelf.reopen()
    return shelf


def test_the_last_two_checkpoints_are_kept_while_the_log_after_them_is_whole(shelf):
    for week in range(6):
        shelf.now = week * 7 * DAY
        shelf.score(week, ["acme"])
        shelf.snapshot()
        shelf.reopen()
    assert shelf.kept() == [(3, True), (5, True), (6, False)]
    shelf.score(6, ["acme"])
    shelf.snapshot(log_start=4)
    assert shelf.kept() == [(5, True), (7, False)]


def test_a_snapshot_writes_only_what_changed(shelf):
    shelf.score(0, [f"tenant-{n}" for n in range(20)])
    whole = shelf.snapshot()
    shelf.score(1, ["tenant-0"])
    assert shelf.snapshot() < whole / 3


def test_a_snapshot_is_due_after_enough_time_or_rows_but_not_with_nothing_new(shelf):
    shelf.score(0, ["acme"])
    shelf.snapshot()
    shelf.reopen(rows=10)
    assert not shelf.snapshots.due(2)
    shelf.snapshots.rows = 10
    assert shelf.snapshots.due(2)
    shelf.reopen()
    shelf.now = 5 * MINUTE
    assert shelf.snapshots.due(2)
    assert not shelf.snapshots.due(1)
