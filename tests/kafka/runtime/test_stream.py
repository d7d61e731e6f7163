"""Streams as they really arrive. One worker serves them all, and each test has its own tenant."""

import json
import socket
import urllib.error
import urllib.request

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from tests.kafka.deployment import QUICK, Deployment, Worker, until
from tests.kafka.traffic import START, judgments, logged, transactions
from worker.engine.entries import Tick
from worker.kafka.client.cluster import now


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    settings = QUICK | {"calibration.every": "300ms", "labels.wait": "3s", "forest.max_age": "1s"}
    site = Deployment(broker.address, tmp_path_factory.mktemp("stream"), settings)
    site.create("transactions", 5, {"max.message.bytes": "9000000"})
    site.create("judgments", 3)
    site.command("topics")
    site.start().wait_for("partition taken", 10)
    yield site
    site.close()


def of(site, role, tenant, count):
    def own():
        messages = [message for message in site.read(role) if message["tenant"] == tenant]
        return len(messages) >= count and messages

    return until(own)


def ids(messages):
    return sorted(message["id"] for message in messages)


@pytest.mark.parametrize(
    ("codec", "partitioner", "key"),
    [
        ("none", "consistent", "tenant"),
        ("gzip", "fnv1a", "tenant"),
        ("snappy", "murmur2", "account"),
        ("lz4", "random", "account"),
        ("zstd", "random", None),
    ],
)
def test_any_keying_and_codec(site, codec, partitioner, key):
    sent = transactions(0, 300, [codec])
    config = {"compression.type": codec, "partitioner": partitioner}
    site.produce("transactions", sent, lambda row: row.get(key), config)
    assert ids(of(site, "decisions", codec, 300)) == ids(sent)
    assert len({r.partition() for r in site.records("decisions") if r.key() == codec.encode()}) == 1


def test_aborted_input_is_never_scored(site):
    producer = Producer(site.client | {"transactional.id": site.topics.prefix + "upstream"})
    producer.init_transactions()
    rows = transactions(0, 40, ["aborting"])
    for start in range(0, 40, 10):
        producer.begin_transaction()
        for row in rows[start : start + 10]:
            producer.produce(site.topics.name("transactions"), json.dumps(row), partition=0)
        producer.flush()
        producer.commit_transaction() if start in (0, 20) else producer.abort_transaction()
    site.drain()
    assert ids(of(site, "decisions", "aborting", 20)) == ids(rows[:10] + rows[20:30])


def test_bad_messages_are_rejected_once_each_and_the_stream_goes_on(site):
    good = transactions(0, 1, ["bad"])[0]
    text = json.dumps(good).encode()
    bad = [
        None,
        b"",
        b"\xff\xfe not json",
        text.replace(str(good["amount"]).encode(), b"NaN"),
        json.dumps(good | {"amount": 1e300}).encode(),
        json.dumps(good | {"id": "x" * 100_000}).encode(),
        json.dumps(good | {"padding": "x" * 5_000_000}).encode(),
        b"[" * 50_000,
    ]
    before = len(site.read("rejected"))
    site.produce("transactions", [*bad, text], config={"message.max.bytes": 9_000_000})
    assert ids(of(site, "decisions", "bad", 1)) == ["t0"]
    site.drain()
    rejected = site.read("rejected")
    assert len(rejected) == before + len(bad)
    assert len({(each["source"], each["partition"], each["offset"]) for each in rejected}) == len(rejected)


def test_a_burst_of_large_messages_is_split_into_entries_that_the_broker_accepts(site):
    wide = {name: name[0] * 120 for name in ("account", "counterparty", "device", "category")}
    sent = [row | wide for row in transactions(0, 8000, ["wide"])]
    site.produce("transactions", sent, config={"linger.ms": 500, "compression.type": "zstd"})
    assert ids(of(site, "decisions", "wide", 8000)) == ids(sent)
    assert max(len(record.value()) for record in site.records("log")) < 1_000_000


def test_resent_and_conflicting_ids_are_rejected_within_their_tenant(site):
    first, second = transactions(0, 2, ["twice"])
    site.produce("transactions", [first, second, first, second | {"amount": 1}, first | {"tenant": "other"}])
    assert [each["reason"] for each in of(site, "rejected", "twice", 2)] == ["duplicate", "conflict"]
    assert ids(of(site, "decisions", "twice", 2)) == ["t0", "t1"]
    assert ids(of(site, "decisions", "other", 1)) == ["t0"]


def test_late_and_wild_timestamps_are_scored(site):
    sent = transactions(0, 200, ["clocks"])[::-1]
    sent[50]["time"], sent[60]["time"] = START + 10**9, START - 10**9
    site.produce("transactions", sent)
    assert [each["id"] for each in of(site, "decisions", "clocks", 200)] == [row["id"] for row in sent]


def test_an_early_judgment_waits_and_one_with_no_transaction_is_rejected(site):
    early, orphan = transactions(0, 2, ["early"])
    site.produce("judgments", judgments([early, orphan]))
    site.drain()
    site.produce("transactions", [early])
    (rejected,) = of(site, "rejected", "early", 1)
    orphans = [r for r in site.records("judgments") if json.loads(r.value())["id"] == orphan["id"]]
    assert (rejected["source"], rejected["offset"]) == (site.topics.name("judgments"), orphans[0].offset())


def test_both_timers_tick_in_each_log_partition_and_say_what_was_heard(site):
    began = now()

    def heard(log):
        ticks = [entry for _, entry in log if isinstance(entry, Tick) and entry.judgments_watermark]
        assert all(
            max(tick.judgments_watermark, tick.transactions_watermark or 0) <= tick.at for tick in ticks
        )
        return {
            tick.timer
            for tick in ticks
            if min(tick.judgments_watermark, tick.transactions_watermark or 0) > began
        }

    until(lambda: all(heard(log) == {"roll", "refit"} for log in logged(site).values()))


def test_a_partition_added_to_an_input_is_read_from_its_start(site):
    name = site.topics.name("transactions")
    site.admin.create_partitions([NewPartitions(name, 6)])[name].result()
    until(lambda: len(site.partitions("transactions")) == 6)
    producer = Producer(site.client)
    producer.produce(name, json.dumps(transactions(0, 1, ["added"])[0]), partition=5)
    producer.flush()
    assert ids(of(site, "decisions", "added", 1)) == ["t0"]


def test_the_web_server_is_on_loopback_without_the_pages_of_faust(site):
    port = site.workers[0].port
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/router/")
    with socket.socket() as other:
        other.bind(("127.0.0.2", port))  # this would fail if the server held every address


def test_a_taken_web_port_is_named(site, tmp_path):
    second = Worker(
        [*site.arguments(), f"--set=web.port={site.workers[0].port}"], {}, tmp_path / "second.log"
    )
    assert "set another web.port" in second.failure()


def test_the_worker_logs_no_contents_or_secret_and_leaves_no_files(site):
    site.produce("transactions", transactions(0, 5, ["private"]))
    of(site, "decisions", "private", 5)
    secret = logged(site)[0][0][1].secret
    (worker,) = site.workers
    published = b"".join(r.value() for role in ("decisions", "fits", "rejected") for r in site.records(role))
    for form in (secret, secret.hex().encode(), repr(secret)[2:-1].encode()):
        assert form not in worker.log.read_bytes() + published
    assert "card-" not in worker.log.read_text()
    assert [event for event in worker.events() if event["level"] == "error"] == []
    assert list(site.folder.iterdir()) == [worker.log]
