from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.kafka.deployment import until
from tests.kafka.state.test_upgrade import thaw
from tests.kafka.traffic import assert_once, transactions
from tests.recording.staged import oddsmith
from worker.kafka.client.topology import OUTPUTS

TENANTS = [f"tenant-{n}" for n in range(12)]


def grow(site, role):
    name = site.topics.name(role)
    site.admin.create_partitions([NewPartitions(name, 8)])[name].result()
    until(lambda: len(site.partitions(role)) == 8)


def test_an_earlier_releases_outputs_keep_the_partitions_that_this_one_finds(bare, frozen):
    thaw(bare, frozen, "clean", True)
    worker = bare.start()
    worker.wait_for("engine upgraded")
    worker.stop()
    grow(bare, "decisions")
    bare.start()
    bare.produce("transactions", transactions(0, 12, TENANTS))
    bare.drain()
    assert [record.partition() for record in bare.records("decisions")] == [0] * (frozen.sent + 12)


def test_no_tenant_moves_when_the_outputs_gain_partitions(bare, tmp_path):
    site, sent = bare, []
    site.create("decisions", 3)
    site.command("topics", settings={"review.sample": 1, "forest.window": 8})

    def run():
        rows = transactions(len(sent), len(sent) + 120, TENANTS)
        worker = site.start()
        site.produce("transactions", [*rows, rows[0], rows[1] | {"amount": "much"}])
        sent.extend(rows)
        assert_once(site, sent)
        worker.stop()

    run()
    for role in OUTPUTS:
        grow(site, role)
    run()
    for role in ("decisions", "reviews", "rejected"):
        homes = {(record.key(), record.partition()) for record in site.records(role)}
        assert len(homes) == len(dict(homes)) > 1

    beginnings = [TopicPartition(each.topic, each.partition, 2) for each in site.partitions("log")]
    for deleted in site.admin.delete_records(beginnings).values():
        deleted.result()
    site.command("record", "--out", tmp_path / "recording")
    said = oddsmith("verify", tmp_path / "recording")
    assert "Verified 120 decisions" in said
    assert "from a checkpoint" in said

    site.expire("decisions")
    site.command("record", "--out", tmp_path / "expired")
    assert "nothing is verified" in oddsmith("verify", tmp_path / "expired", code=1)
