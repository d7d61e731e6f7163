"""Batches that a broker accepts and no worker should hold in memory."""

import asyncio
import gc
import json
import weakref

import pytest
from aiokafka import AIOKafkaProducer

from tests.kafka.traffic import assert_once, transactions
from worker.kafka.client.cluster import Partition, connect
from worker.kafka.client.decompression import MOST_BYTES
from worker.kafka.client.reader import STEP_RECORDS, PartitionReader
from worker.kafka.client.record_batches import CODECS, MOST_RECORDS
from worker.kafka.errors import TopicError
from worker.settings.worker import KafkaSettings

ROOM = 2 * MOST_BYTES
BOMB = [b" " * (MOST_BYTES // 2)] * 2


def send_batch(site, role, values, codec):
    """aiokafka frames snappy as Java does."""

    async def send():
        options = {"compression_type": codec, "max_batch_size": ROOM, "max_request_size": ROOM}
        async with AIOKafkaProducer(bootstrap_servers=site.address, **options) as producer:
            batch = producer.create_batch()
            for value in values:
                assert batch.append(key=None, value=value, timestamp=None)
            await (await producer.send_batch(batch, site.topics.name(role), partition=0))

    asyncio.run(send())


def reads(site, role, internal):
    async def read():
        source = Partition(site.topics.name(role), 0)
        async with connect(KafkaSettings(broker=site.address)) as cluster:
            end = (await cluster.ends([source]))[source]
            return [each async for each in PartitionReader(cluster, source, 0, internal=internal).until(end)]

    return asyncio.run(read())


def test_a_batch_past_a_limit_is_rejected_by_its_offsets_and_intake_goes_on(bare):
    bare.create("transactions", 1, {"max.message.bytes": ROOM})
    bare.command("topics")
    sent = transactions(0, 6)
    for row, codec in zip(sent, CODECS[1:], strict=False):
        send_batch(bare, "transactions", BOMB, codec)
        send_batch(bare, "transactions", [json.dumps(row | {"pad": " " * 999}).encode()], codec)
    bare_snappy = {"compression.type": "snappy", "message.max.bytes": ROOM}
    bare.produce("transactions", [b"".join(BOMB)], config=bare_snappy)
    send_batch(bare, "transactions", [None] * (MOST_RECORDS + 1), "zstd")
    bare.produce("transactions", sent[4:], config=bare_snappy)
    worker = bare.start()

    assert_once(bare, sent)
    too_large = "it expands to over 67,108,864 bytes"
    expected = [(first, first + 1, too_large) for first in (0, 3, 6, 9)] + [(12, 12, too_large)]
    expected.append((13, 13 + MOST_RECORDS, "it claims 1,000,001 records, where 1,000,000 is the most"))
    assert [(each["reason"], each["offset"], each["message"]) for each in bare.read("rejected")] == [
        ("bad_batch", first, f"the batch at offsets {first} to {last} cannot be read: {cause}")
        for first, last, cause in expected
    ]
    assert not worker.events("partition interrupted")


def test_check_counts_such_a_batch(bare):
    bare.create("transactions", 1)
    send_batch(bare, "transactions", BOMB, "zstd")
    assert "the batch at offsets 0 to 1 cannot be read" in bare.command("check", code=1)


def test_such_a_batch_in_an_internal_topic_is_never_passed_over(bare):
    bare.create("log", 1)
    send_batch(bare, "log", BOMB, "zstd")
    with pytest.raises(TopicError, match=r"log\[0\], the batch at offsets 0 to 1 cannot be read"):
        reads(bare, "log", internal=True)


@pytest.mark.parametrize(("count", "size"), [(3 * STEP_RECORDS, 1), (100, 200_000)])
def test_a_large_batch_within_the_limits_is_read_a_step_at_a_time(bare, count, size):
    bare.create("transactions", 1)
    send_batch(bare, "transactions", [b" " * size] * count, "zstd")
    steps = reads(bare, "transactions", internal=False)
    assert len(steps) > 1
    assert [offset for step in steps for offset in step.offsets.tolist()] == list(range(count))
    assert all(step.end == step.offsets[-1] + 1 for step in steps)


def test_what_was_read_is_freed_without_a_collection(bare):
    bare.create("transactions", 1)
    bare.produce("transactions", transactions(0, 10))

    async def read():
        async with connect(KafkaSettings(broker=bare.address)) as cluster:
            reader = PartitionReader(cluster, Partition(bare.topics.name("transactions"), 0), 0)
            spans = weakref.ref((await asyncio.create_task(reader.read())).spans)
            await asyncio.sleep(0)
            return spans() is None

    gc.disable()
    try:
        assert asyncio.run(read())
    finally:
        gc.enable()
