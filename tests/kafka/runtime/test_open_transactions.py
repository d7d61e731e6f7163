"""What a worker makes of other producers' transactions that have not ended."""

import json

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.kafka.broker import OLD_VERSION, JavaBroker
from tests.kafka.deployment import Deployment, until
from tests.kafka.scrape import scrape
from tests.kafka.traffic import assert_once, judgments, logged, transactions
from worker.engine.entries import Tick
from worker.kafka.client.cluster import now


def begun(site):
    producer = Producer(site.client | {"transactional.id": site.topics.prefix + "other"})
    producer.init_transactions()
    producer.begin_transaction()
    return producer


@pytest.fixture(params=["current", OLD_VERSION])
def either(request, start_broker, tmp_path):
    """A deployment on each version that is tested. The old one shows offsets only after their commit."""
    old = request.param == OLD_VERSION
    broker = (
        start_broker(lambda: JavaBroker(version=OLD_VERSION)) if old else request.getfixturevalue("broker")
    )
    site = Deployment(broker.address, tmp_path)
    yield site
    site.close()
    if old:
        broker.kill()


def test_a_partition_is_not_taken_while_its_offset_is_still_being_committed(either):
    site, sent = either, transactions(0, 30)
    site.settings["topics.partitions"] = 1
    site.command("topics")
    site.produce("transactions", sent)
    producer, member = begun(site), Consumer(site.client | {"group.id": site.topics.group})
    offsets = [TopicPartition(site.topics.name("transactions"), 0, 20)]
    producer.send_offsets_to_transaction(offsets, member.consumer_group_metadata())
    member.close()
    worker = site.start()
    worker.wait_for("partition taken", 2)
    producer.commit_transaction()
    assert worker.wait_for("partition taken", 3)["offset"] == 20
    assert_once(site, sent[20:])


def test_an_open_transaction_is_lag_and_holds_back_the_watermark_but_no_other_partition(site):
    held, others = transactions(0, 300, ["acme"]), transactions(300, 900, ["bolt"])
    upstream, name = begun(site), site.topics.name("transactions")
    for row in held:
        upstream.produce(name, json.dumps(row), partition=0)
    upstream.flush()
    opened = now()
    for row in others:
        site.producer.produce(name, json.dumps(row), partition=1)
    site.produce("judgments", judgments(held[:1]))
    worker = site.start({"kafka.disorder": 100, "calibration.every": "100ms"})

    site.wait_for("decisions", len(others))
    until(lambda: scrape(worker)["oddsmith_lag_offsets", "transactions"] == len(held))

    def watermarks(since):
        ticks = [entry for log in logged(site).values() for _, entry in log if isinstance(entry, Tick)]
        return [tick.transactions_watermark or 0 for tick in ticks[since:]]

    seen = len(watermarks(0))
    until(lambda: len(watermarks(seen)) > 30)
    assert max(watermarks(0)) < opened

    upstream.commit_transaction()
    assert_once(site, held + others)
    until(lambda: max(watermarks(0)) > opened)
    assert site.read("rejected") == []
