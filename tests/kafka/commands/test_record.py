import json

from confluent_kafka import TopicPartition

from tests.kafka.deployment import Deployment, until
from tests.kafka.traffic import flowing, judgments, transactions
from tests.recording.staged import oddsmith
from worker.recording.folder import Recording

BUSY = {"calibration.every": "300ms", "labels.coverage": "all", "labels.maturity": "1m"}


def replayed(recording, out):
    oddsmith("replay", recording, "--out", out)
    return sorted((out / "decisions.jsonl").read_bytes().splitlines())


def send(site, start, stop):
    rows = transactions(start, stop, ("acme", "bolt", "cora"))
    site.produce("transactions", rows)
    site.produce("judgments", judgments(rows))
    site.drain()


def test_every_published_byte_is_recomputed_through_a_restart_new_settings_and_expiry(bare, tmp_path):
    site, whole, late = bare, tmp_path / "whole", tmp_path / "late"
    site.create("reviews", 3)  # so that each of its partitions mixes the log's two
    site.command("topics", settings=BUSY)
    worker = site.start(BUSY)
    send(site, 0, 9000)
    until(lambda: any(fit["fit"] for fit in site.read("fits")))
    site.command("record", "--out", whole)
    worker.stop()
    site.command("apply", settings={"review.share": 0.05})
    worker = site.start(BUSY)
    send(site, 9000, 12_000)
    worker.kill()

    site.command("record", "--out", whole)
    published = sorted(record.value() for record in site.records("decisions"))
    assert "Verified 12,000 decisions" in oddsmith("verify", whole)
    assert replayed(whole, tmp_path / "out") == published
    last = [decision for decision in site.read("decisions") if decision["fit"]][-1]
    explained = json.loads(oddsmith("explain", whole, last["tenant"], last["id"], "--json"))
    assert (explained["decision"], explained["settings"]["review"]["share"]) == (last, 0.05)

    beginnings = [TopicPartition(each.topic, each.partition, 2) for each in site.partitions("log")]
    for deleted in site.admin.delete_records(beginnings).values():
        deleted.result()
    assert "offsets 0 to 1" in site.command("record", "--out", late)
    said = oddsmith("verify", late)
    assert "Verified 3,000 decisions" in said
    assert "from a checkpoint" in said
    assert replayed(late, tmp_path / "out") == [
        line for line in published if int(json.loads(line)["id"][1:]) >= 9000
    ]

    site.produce("decisions", [last])
    site.command("record", "--out", whole)
    assert f'id "{last["id"]}"' in oddsmith("verify", whole, code=1)

    other = Deployment(site.address, tmp_path)
    other.command("topics")
    assert "another deployment" in other.command("record", "--out", whole, code=1)


def test_a_recording_made_under_load_verifies_each_time(site, tmp_path):
    path, sizes = tmp_path / "recording", []
    with flowing(site):
        site.start(BUSY)
        site.wait_for("decisions", 500)
        for _ in range(4):
            site.command("record", "--out", path)
            assert "Verified" in oddsmith("verify", path)
            sizes.append(Recording.open(path).transactions)
    assert sizes == sorted(sizes)
    assert sizes[0] < sizes[-1]
