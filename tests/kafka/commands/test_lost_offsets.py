"""Kafka has lost the group's offsets, and `topics --resume` finds them again."""

from confluent_kafka import KafkaException

from tests.kafka.deployment import until
from tests.kafka.state.test_upgrade import thaw
from tests.kafka.traffic import assert_once, assert_unharmed, flowing, transactions

SECONDS = "worker.kafka.state.bookmarks:_SECONDS"


def delete_group(site):
    def deleted():  # a killed worker stays a member until its session ends
        try:
            site.admin.delete_consumer_groups([site.topics.group])[site.topics.group].result()
        except KafkaException:
            return False
        return True

    until(deleted)


def test_nothing_repeats_and_a_forgotten_tenant_stays_forgotten(site):
    sent = transactions(0, 100)
    worker = site.start(set={SECONDS: 1e6})
    site.produce("transactions", sent)
    assert_once(site, sent)
    assert "A worker has applied" in site.command("forget", "echo", "--yes")
    worker.wait_for("snapshot written")
    sent += transactions(100, 200, ["acme", "bolt", "dune"])
    site.produce("transactions", [*sent[100:], sent[0]])
    site.produce("transactions", [b"{"] * 3)
    site.produce("judgments", [b"{"])
    assert_once(site, sent)
    worker.kill()
    sent += transactions(200, 250, ["acme"])
    site.produce("transactions", [b"{", *sent[200:]])

    delete_group(site)
    assert "--resume" in site.command("topics", code=1)
    assert "second time" not in site.command("topics", "--resume")
    site.start()
    assert_once(site, sent)
    assert sorted(each["reason"] for each in site.read("rejected")) == ["duplicate"] + ["not_json"] * 5
    assert "echo" not in site.command("status")


def test_a_step_that_was_left_open_and_entries_that_were_never_applied_are_not_lost(site):
    with flowing(site) as sent:
        fault = ["worker.kafka.client.writer:Writer._send", "after", 12, "SIGKILL", "-log-"]
        site.start(signals=[fault]).exit_code()
    delete_group(site)
    site.command("topics", "--resume")
    site.start()
    assert_unharmed(site, sent)


def test_bookmarks_serve_when_the_log_and_outputs_are_gone_and_a_new_input_is_read_whole(bare):
    bare.settings |= {"topics.partitions": 1}
    bare.command("topics")
    bare.produce("transactions", [*transactions(0, 100), b"{"])
    bare.produce("judgments", [b"{"] * 2)
    worker = bare.start()
    bare.wait_for("decisions", 100)
    bare.drain()
    worker.stop()
    for role in ("log", "decisions", "rejected"):
        bare.expire(role)
    bare.delete("judgments")
    bare.create("judgments", 1)
    bare.produce("judgments", [b"["] * 3)
    delete_group(bare)
    said = bare.command("topics", "--resume")
    assert "transactions[0] at offset 101" in said
    assert "judgments[0] at offset 0" in said
    assert bare.lag("log") == 0


def test_a_release_that_wrote_no_bookmarks_resumes_from_its_log_and_outputs(bare, frozen):
    site, sent, later = bare, frozen.rows[: frozen.sent], frozen.rows[frozen.sent :][:50]
    thaw(site, frozen, "killed", True)
    delete_group(site)
    assert "second time" not in site.command("topics", "--resume")
    # Its last entry published nothing, so it can be applied again.
    assert site.lag("log") == frozen.stops["killed"]["committed"] - frozen.log[-2][0]
    site.start().wait_for("engine upgraded")
    site.produce("transactions", later)
    site.drain()
    assert [each["id"] for each in site.read("decisions")] == [row["id"] for row in sent + later]


def test_decisions_that_may_repeat_are_counted(bare, frozen):
    thaw(bare, frozen, "killed", True)
    for role in ("decisions", "reviews", "fits"):
        bare.expire(role)
    delete_group(bare)
    assert "may be decided a second time" in bare.command("topics", "--resume")
