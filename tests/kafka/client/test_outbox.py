"""What goes into a batch and what comes out of one. No broker is involved."""

import struct

import numpy as np
import orjson
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from hypothesis import given
from hypothesis import strategies as st

from tests.kafka.traffic import transactions
from worker.engine import entries
from worker.engine.entries import Transactions
from worker.kafka.client import reader, record_batches
from worker.kafka.client.cluster import Fetch
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.topology import Topology
from worker.settings.input import InputSettings
from worker.settings.worker import ROLES, TopicSettings
from worker.wire.batch import Origin
from worker.wire.incoming import Parser
from worker.wire.json_column import JsonColumn
from worker.wire.outgoing import Messages

TOPOLOGY = Topology(TopicSettings(), dict.fromkeys(ROLES, 3))


def unpacked(outbox):
    """Each partition's number and records, from batches that are all under a megabyte."""
    for target, batches in outbox.batches("none").items():
        built = [bytes(batch._build()) for batch in batches]
        assert max(map(len, built)) < 1_000_000
        yield target.partition, [record for data in built for record in MemoryRecords(data).next_batch()]


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "é", "long" * 50]), st.integers(0, 400_000)), max_size=20)
)
def test_messages_go_where_kafka_would_put_their_tenant_in_order_and_in_small_batches(rows):
    sent = [[tenant, n, "x" * size] for n, (tenant, size) in enumerate(rows)]
    outbox = Outbox(TOPOLOGY)
    outbox.publish("decisions", Messages(JsonColumn.of(sent), [row[0] for row in sent], np.arange(len(sent))))
    found = []
    for number, records in unpacked(outbox):
        assert all(DefaultPartitioner()(record.key, [0, 1, 2], []) == number for record in records)
        own = [orjson.loads(record.value) for record in records]
        assert [row[0].encode() for row in own] == [record.key for record in records]
        assert own == sorted(own, key=lambda row: row[1])
        found += own
    assert sorted(found) == sorted(sent)


def test_a_step_of_many_tenants_is_routed_whole_and_in_order():
    sent = transactions(0, 20_000, [f"{n:0100}" for n in range(15_000)])
    parser, outbox = Parser(InputSettings()), Outbox(TOPOLOGY)
    batch, _ = parser.transactions(list(map(orjson.dumps, sent)), range(len(sent)), Origin("in", 0))
    outbox.route(Transactions(batch, 0))
    found = []
    for number, records in unpacked(outbox):
        parts = [entries.decode(record.value).batch for record in records]
        assert all((TOPOLOGY.route("log", part.tenants) == number).all() for part in parts)
        offsets = [offset for part in parts for offset in part.rows["offset"].tolist()]
        assert offsets == sorted(offsets)
        found += offsets
    assert sorted(found) == list(range(len(sent)))


def test_a_control_batch_that_compaction_emptied_is_passed_over():
    record = bytearray(
        next(record_batches.pack([record_batches.Slices.of(None, b"kept")], 99, 0, "none"))._build()
    )
    control = record[:61]  # the header alone
    struct.pack_into(">i", control, 8, len(control) - 12)
    struct.pack_into(">h", control, 21, 0x30)  # transactional, control
    struct.pack_into(">i", control, 57, 0)
    struct.pack_into(">I", control, 17, calc_crc32c(bytes(control[21:])))
    struct.pack_into(">q", record, 0, 1)
    read = reader._committed(Fetch(bytes(control + record), [], 2))
    assert [(b"kept" in bytes(body), header.end) for header, body in read] == [(False, 1), (True, 2)]
