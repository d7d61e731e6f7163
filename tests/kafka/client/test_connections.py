"""Quotas, and brokers that do not answer. `python -m bench.frozen_broker` freezes one of three."""

import asyncio
import socket

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient

from tests.kafka.broker import JavaBroker
from tests.kafka.quotas import set_quotas
from tests.kafka.traffic import assert_unharmed, transactions
from worker.kafka.client.connections import Connections


@pytest.fixture(scope="module")
def broker(start_broker):
    """It measures rates over two seconds and not eleven, so that a little input passes a quota."""
    broker = start_broker(lambda: JavaBroker({"quota.window.num": 3}))
    yield broker
    broker.kill()


@pytest.mark.parametrize(("quota", "rows"), [("consumer_byte_rate", 200), ("producer_byte_rate", 400)])
def test_a_worker_over_a_quota_slows_down_and_loses_nothing(site, quota, rows):
    sent = transactions(0, rows)
    site.produce("transactions", sent, config={"batch.num.messages": 20})
    set_quotas(site.address, **{quota: 10_000})
    try:
        worker = site.start()
        assert_unharmed(site, sent)
    finally:
        set_quotas(site.address, **{quota: None})
    assert worker.events("throttled by a Kafka quota")
    assert not worker.events("partition interrupted")


def test_the_watchdog_spares_a_worker_that_is_throttled_for_longer_than_the_stall_timeout(site):
    worker = site.start({"kafka.stall_timeout": "3s"})
    worker.wait_for("partition taken", 6)
    set_quotas(site.address, producer_byte_rate=500)
    try:
        site.produce("transactions", sent := transactions(0, 150, ["acme"]), config={"linger.ms": 500})
        assert worker.wait_for("throttled by a Kafka quota")["seconds"] > 5
    finally:
        set_quotas(site.address, producer_byte_rate=None)
    site.produce("transactions", more := transactions(150, 160, ["acme"]))
    assert_unharmed(site, sent + more)
    worker.stop()


def test_an_address_that_accepts_and_never_answers_is_passed_over(bare):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bare.settings["kafka.broker"] = f"127.0.0.1:{silent.getsockname()[1]},{bare.address}"
        assert "created" in bare.command("topics")


def test_every_kind_of_client_has_our_connections():
    async def kinds():
        producer, consumer = AIOKafkaProducer(), AIOKafkaConsumer()
        await producer.stop()
        await consumer.stop()
        return {type(producer.client), type(consumer._client), type(AIOKafkaAdminClient()._client)}

    assert asyncio.run(kinds()) == {Connections}
