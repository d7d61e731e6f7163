"""Each use of a private part of aiokafka or Faust, so that a new version of either fails here first."""

import asyncio
import inspect
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.producer.sender import AddPartitionsToTxnHandler

from tests.kafka.traffic import transactions
from worker.kafka.client import aiokafka_patches, writer
from worker.kafka.client.cluster import Partition, connect
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.topology import Topology
from worker.kafka.client.writer import Writer
from worker.kafka.errors import Interrupted
from worker.kafka.runtime import faust_membership
from worker.settings import Duration
from worker.settings.worker import KafkaSettings


def test_a_transaction_waits_briefly_for_the_markers_of_the_last():
    sender = SimpleNamespace(_retry_backoff=1, _txn_manager=SimpleNamespace(txn_partitions=set()))
    answer = SimpleNamespace(errors=[("topic", [(0, errors.ConcurrentTransactions.errno)])])
    assert AddPartitionsToTxnHandler(sender, []).handle_response(answer) == 0.003


def test_asking_about_a_missing_topic_does_not_create_it(bare):
    async def ask():
        kafka = KafkaSettings(broker=bare.address, transaction_timeout=Duration.parse("1s"))
        async with connect(kafka) as cluster:
            await cluster.ends([Partition(bare.topics.name("log"), 0)])

    with pytest.raises(Interrupted):
        asyncio.run(ask())
    assert not bare.exists("log")


@pytest.mark.parametrize("renew_after", [writer.RENEW_AFTER, 0], ids=["commit", "renewal"])
def test_a_fenced_writer_commits_nothing_even_by_renewing_itself(site, monkeypatch, renew_after):
    monkeypatch.setattr(writer, "RENEW_AFTER", renew_after)

    async def usurp():
        async with connect(KafkaSettings(broker=site.address)) as cluster:
            outbox = Outbox(await Topology.read(cluster, site.topics))
            outbox.put("fits", 0, None, b"{}")
            async with Writer(cluster, site.topics.group, "same") as old:
                await old.commit(outbox, {})
                async with Writer(cluster, site.topics.group, "same"):
                    with pytest.raises(Interrupted):
                        await old.commit(outbox, {})

    asyncio.run(usurp())
    assert site.read("fits") == [{}]


def test_a_member_that_stops_fetching_fetches_nothing(site):
    site.produce("transactions", transactions(0, 20))

    async def join():
        name = site.topics.name("transactions")
        async with AIOKafkaConsumer(bootstrap_servers=site.address, group_id=site.topics.group) as consumer:
            await aiokafka_patches.stop_fetching(consumer)
            consumer.subscribe([name])
            while not consumer.assignment():
                await asyncio.sleep(0.02)
            await asyncio.sleep(0.5)
            return [consumer.highwater(TopicPartition(name, number)) for number in (0, 1)]

    assert asyncio.run(join()) == [None, None]


def test_a_worker_that_its_group_refuses_says_so_and_exits(site):
    assert "InvalidSessionTimeout" in site.start({"kafka.session_timeout": "100ms"}).failure()


@pytest.mark.parametrize(
    "kind",
    [faust_membership._Thread, faust_membership._Consumer, faust_membership._Boot, faust_membership.Member],
)
def test_faust_still_has_each_method_that_is_overridden(kind):
    own = {"__init__", "assign", "unsettle", "check_membership", "leave_group"}
    overrides = {
        name: item for name, item in vars(kind).items() if inspect.isfunction(item) and name not in own
    }
    assert overrides
    for name, override in overrides.items():
        original = getattr(kind.__base__, name)
        assert list(inspect.signature(original).parameters) == list(inspect.signature(override).parameters)
