from confluent_kafka.admin import ConfigResource

from tests.kafka.deployment import until
from tests.kafka.traffic import assert_once, logged, transactions
from worker.engine.entries import Forget


def configs(site, role):
    resource = ConfigResource("topic", site.topics.name(role))
    found = site.admin.describe_configs([resource])[resource].result()
    return {name: each.value for name, each in found.items()}


def test_it_says_what_matched_what_is_pending_and_when_the_copies_go(site):
    sent = transactions(0, 100, ["acme"])
    site.produce("transactions", sent)
    assert "taken in 100 offsets" in site.command("forget", "acme", "--yes", code=1)
    worker = site.start()
    assert_once(site, sent)
    worker.stop()
    assert "nothing of account 'card-x'" in site.command("forget", "acme", "--account=card-x", code=1)
    assert not any(isinstance(entry, Forget) for log in logged(site).values() for _, entry in log)

    site.produce("transactions", transactions(100, 107, ["acme"]))
    said = site.command("forget", "acme", "--account=card-0")
    assert "with 2 remembered decisions and 3 aggregates" in said
    assert "no worker has applied that yet" in said
    assert "7 offsets of the input" in said
    assert "The log keeps its copies for up to 37d" in said
    assert "for up to 29d, and Kafka drops them within 1d more" in said


def test_topics_bounds_compaction_where_nobody_has_and_keeps_the_other_settings(bare):
    bare.create("state", 2, {"cleanup.policy": "compact", "segment.ms": 123_456})
    before = configs(bare, "state")
    assert "set max.compaction.lag.ms" in bare.command("topics")
    until(lambda: configs(bare, "state") == before | {"max.compaction.lag.ms": "86400000"})
    bare.alter("state", {"max.compaction.lag.ms": 7 * 86_400_000})
    until(lambda: configs(bare, "state")["max.compaction.lag.ms"] == "604800000")
    assert "max.compaction.lag.ms" not in bare.command("topics")


def test_a_cluster_that_refuses_the_bound_still_gets_its_topics(bare):
    bare.create("state", 2, {"cleanup.policy": "compact", "min.compaction.lag.ms": 2 * 86_400_000})
    said = bare.command("topics")
    assert "cannot set max.compaction.lag.ms" in said
    assert "began the log" in said
