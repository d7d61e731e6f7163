"""Our batches against aiokafka's own reader and writer."""

import struct

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from hypothesis import given
from hypothesis import strategies as st

from worker.kafka.client import record_batches
from worker.kafka.client.reader import Records
from worker.kafka.errors import Interrupted, Unreadable

FIELDS = st.none() | st.binary(max_size=9) | st.sampled_from([63, 64, 8191, 8192]).map(bytes)
CODECS = st.sampled_from(record_batches.CODECS)


def built(records, codec="none"):
    builder = DefaultRecordBatchBuilder(2, record_batches.CODECS.index(codec), False, -1, -1, 0, 2**30)
    for offset, (time, key, value) in enumerate(records):
        builder.append(3 * offset, time, key, value, [("header", b"text")] * (offset % 3))
    return bytes(builder.build())


def read(fetched):
    bodies = [
        (header, record_batches.body(header, batch)) for header, batch in record_batches.batches(fetched)
    ]
    return Records(*record_batches.unpack(bodies), 0, False).items


@given(st.lists(st.tuples(FIELDS, FIELDS), min_size=1, max_size=150), CODECS, st.integers(1, 50_000))
def test_aiokafka_reads_what_we_pack(records, codec, limit):
    found = []
    for packed in record_batches.pack(
        [record_batches.Slices.of(*record) for record in records], limit, 77, codec
    ):
        packed._set_producer_state(5, 6, 7)
        batch = MemoryRecords(bytes(packed._build())).next_batch()
        assert batch.validate_crc()
        assert (batch.is_transactional, batch.producer_id, batch.producer_epoch, batch.base_sequence) == (
            1,
            5,
            6,
            7,
        )
        own = list(batch)
        assert [(each.offset, each.timestamp) for each in own] == [
            (n, 77) for n in range(packed.record_count())
        ]
        assert len(packed.records) <= limit or len(own) == 1
        found += [(each.key, each.value) for each in own]
    assert found == records


@given(st.lists(st.tuples(st.integers(0, 2**45), FIELDS, FIELDS), min_size=1, max_size=90), CODECS)
def test_we_read_what_aiokafka_packs_and_leave_a_batch_that_was_cut_short(records, codec):
    batch = built(records, codec)
    assert read(2 * batch + batch[:-1]) == 2 * [(3 * n, *record) for n, record in enumerate(records)]


def test_a_damaged_batch_fails_its_checksum():
    with pytest.raises(Interrupted, match="checksum"):
        read(built([(0, b"key", b"value")])[:-1] + b"\1")


@given(st.binary(max_size=40), st.integers(1, 3))
def test_no_bytes_can_give_a_span_outside_them(data, count):
    header = next(record_batches.batches(built([(0, None, None)] * count)))[0]
    try:
        _, spans = record_batches.unpack([(header, data)])
    except Unreadable:
        return
    assert max((spans["key"] + spans["key_size"]).max(), (spans["value"] + spans["value_size"]).max()) <= len(
        data
    )


def altered(batch, form, at, value):
    """With a checksum that still fits."""
    batch = bytearray(batch)
    struct.pack_into(form, batch, at, value)
    struct.pack_into(">I", batch, 17, calc_crc32c(bytes(batch[21:])))
    return bytes(batch)


def old_format():
    builder = LegacyRecordBatchBuilder(1, 0, 1000)
    builder.append(0, 0, None, b"{}")
    return bytes(builder.build())


ONE = built([(0, None, b"value")])


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (altered(ONE, ">i", 57, 2**31 - 1), "claims 2,147,483,647 records"),
        (altered(ONE, ">i", 57, -1), "claims -1 records"),
        (altered(ONE, ">i", 57, 900), "claims 900 records in 12 bytes"),
        (altered(ONE, ">b", 61, 126), "malformed"),
        (altered(ONE, ">h", 21, 7), "codec, number 7"),
        *((altered(ONE, ">h", 21, n), f"not valid {record_batches.CODECS[n]}") for n in range(1, 5)),
        (old_format(), "format 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_batch_that_no_broker_should_hold_is_refused_by_name(batch, cause):
    with pytest.raises(Unreadable, match=cause):
        read(batch)
