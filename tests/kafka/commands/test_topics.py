"""Topics that are not as oddsmith left them."""

import asyncio

import pytest
from confluent_kafka.admin import NewPartitions

from tests.kafka.deployment import until
from tests.kafka.traffic import assert_once, transactions
from worker.kafka.client.cluster import connect
from worker.kafka.client.topology import Topology
from worker.kafka.errors import TopicError
from worker.kafka.runtime.group_offsets import GroupOffsets
from worker.settings.worker import KafkaSettings


def test_a_missing_or_recreated_input_stops_the_worker_until_a_person_resumes(site):
    sent = transactions(0, 100)
    site.produce("transactions", sent)
    worker = site.start()
    assert_once(site, sent)
    site.delete("transactions")
    assert site.topics.name("transactions") in worker.failure()
    assert not site.exists("transactions")

    assert "--resume" in site.command("topics", code=1)
    later = transactions(100, 300)
    site.produce("transactions", later)
    assert "recreated" in site.start().failure()
    assert "at offset 0" in site.command("topics", "--resume")
    site.start()
    assert_once(site, sent + later)


def test_input_that_expired_unread_is_never_skipped_silently(site):
    site.produce("transactions", transactions(0, 100))
    site.expire("transactions")
    failure = site.start().failure()
    assert "expired before they were read" in failure
    assert "--resume" in failure
    assert "lost its place" in site.command("topics", code=1)
    assert "resuming" in site.command("topics", "--resume")
    assert site.lag("transactions") == 0


def test_a_log_that_expires_ahead_of_its_snapshot_is_noticed(site):
    sent = transactions(0, 300)
    site.produce("transactions", sent)
    worker = site.start()
    assert_once(site, sent)
    site.expire("log")
    worker.wait_for("log expired ahead of the last snapshot", 2)
    worker.wait_for("snapshot written", 2)
    worker.kill()

    sent += transactions(300, 600)
    site.produce("transactions", sent[300:])
    worker = site.start()
    assert_once(site, sent)
    worker.kill()
    site.expire("log")
    assert "expired before they were read" in site.start().failure()

    site.delete("state")
    site.command("topics")
    assert "has no snapshot" in site.command("apply", code=1)


def test_a_state_topic_recreated_between_two_looks_is_noticed(site):
    site.produce("state", transactions(0, 5))

    async def look_twice():
        async with connect(KafkaSettings(broker=site.address)) as cluster:
            group_offsets = GroupOffsets(cluster, await Topology.read(cluster, site.topics))
            await group_offsets.inspect()
            site.delete("state")
            site.create("state", 2)
            await group_offsets.inspect()

    with pytest.raises(TopicError, match="was recreated"):
        asyncio.run(look_twice())


def test_more_log_partitions_are_refused(site):
    for role, complaint in ("log", "must keep the count"), ("state", "more than it began with"):
        name = site.topics.name(role)
        site.admin.create_partitions([NewPartitions(name, 3)])[name].result()
        until(lambda role=role: len(site.partitions(role)) == 3)
        assert complaint in site.command("topics", code=1)
    assert "more than it began with" in site.start().failure()


def test_a_state_topic_that_would_expire_is_refused(bare):
    bare.create("state", 2)
    assert "set it to compact" in bare.command("topics", code=1)
