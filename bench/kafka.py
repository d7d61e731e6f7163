"""Kafka to Kafka: one worker process beside Kafka Streams, on one broker."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import orjson
import polars as pl
from confluent_kafka import OFFSET_END, Consumer, IsolationLevel, Producer, TopicPartition
from confluent_kafka.admin import OffsetSpec

from bench import formats
from bench.peers import kafka_streams
from bench.rows import Row, against, verdict
from tests.kafka.broker import JavaBroker, running
from tests.kafka.deployment import Deployment, Worker, until
from tests.kafka.registry import running_registry
from worker.simulator import simulate

LEAD_IN, BACKLOG = 300_000, 1_000_000
JUDGED = 0.015
PLAIN = {"ranker.enabled": "false"}
KEYS = ("channel", "country", "email", "ip")
DECLARED = {"features.transfers": "true", "features.keys": ",".join(KEYS)}
TIMERS = {"calibration.every": "5s"}
"""Twelve times the default's refit ticks, so that every run has some."""


@dataclass(frozen=True)
class Traffic:
    rows: int = BACKLOG
    tenants: int = 1
    accounts: int | None = None
    """Spread the rows after the lead-in over this many."""
    bad: float = 0
    """The share of messages after the lead-in that are malformed or resent, half each."""
    form: str = "JSON"
    declared: bool = False
    """With transfers, and four keys in `signals`."""


@cache
def simulated(rows: int, declared: bool = False) -> pl.DataFrame:
    frame = simulate(transactions=LEAD_IN + rows, tenants=1, days=100, transfers=declared, extras=declared)
    return (
        frame.with_columns(signals=pl.struct(KEYS)).drop(*KEYS, "signed_up", "distance", "noise")
        if declared
        else frame
    )


def frame_of(traffic: Traffic) -> pl.DataFrame:
    frame, random = simulated(traffic.rows, traffic.declared), np.random.default_rng(0)
    sizes = 1 / np.arange(1, traffic.tenants + 1)
    tenant = pl.Series(random.choice(traffic.tenants, len(frame), p=sizes / sizes.sum()))
    row, account = pl.int_range(pl.len()), pl.col("account")
    if traffic.accounts:
        account = (
            pl.when(row >= LEAD_IN).then(pl.format("n{}", row * 7919 % traffic.accounts)).otherwise(account)
        )
    return frame.with_columns(tenant=pl.format("tenant-{}", tenant), account=account)


def encoded(frame: pl.DataFrame) -> list[bytes]:
    frame = frame.with_columns(pl.col("time").dt.strftime("%FT%TZ")).drop("fraud", "pattern", strict=False)
    return frame.write_ndjson().encode().splitlines()


def judgments(frame: pl.DataFrame) -> list[bytes]:
    return encoded(frame.select("tenant", "id", pl.col("time") + pl.duration(hours=1), productive="fraud"))


def produce(
    site: Deployment, frame: pl.DataFrame, judged: bool = True, bad: float = 0, form: str = "JSON"
) -> int:
    """Send the rows keyed by account, with judgments among them. Gives how many will be decided."""
    producer, random = (
        Producer(site.client | {"linger.ms": 50, "enable.idempotence": True}),
        np.random.default_rng(1),
    )
    encode = encoded if form == "JSON" else formats.encoder(form, site.settings["input.registry"])
    topic, decided = site.topics.name("transactions"), 0
    for part in frame.iter_slices(20_000):
        values, keys = encode(part), part["account"].to_list()
        spoiled = np.flatnonzero(random.random(len(part) // 2) < 2 * bad) * 2 + 1
        for turn, row in enumerate(spoiled.tolist()):
            values[row] = (
                values[row - 1] if turn % 2 else values[row].replace(b'"amount":', b'"amount":"x","a":')
            )
        for key, value in zip(keys, values, strict=True):
            producer.produce(topic, value, key)
        for value in (
            judgments(part.filter(pl.col("fraud") | (random.random(len(part)) < JUDGED))) if judged else ()
        ):
            producer.produce(site.topics.name("judgments"), value)
        producer.flush()
        decided += len(part) - len(spoiled)
    return decided


@contextmanager
def deployed(address: str, settings: dict | None = None) -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory() as folder:
        with closing(Deployment(address, Path(folder), TIMERS | (settings or {}))) as site:
            site.command("topics")
            yield site
        topics = [name for name in site.admin.list_topics().topics if name.startswith(site.topics.prefix)]
        for deleted in site.admin.delete_topics(topics).values():
            deleted.result()


def lead_in(site: Deployment, frame: pl.DataFrame) -> Worker:
    """A running worker whose largest tenant has a fit in force, made from the reviews that it asked for."""
    worker, ranked = site.start(), "ranker.enabled" not in site.settings
    produce(site, frame.head(LEAD_IN), judged=False)
    site.drain()
    asked = [review["id"] for review in site.read("reviews")]
    site.produce("judgments", judgments(frame.head(LEAD_IN).filter(pl.col("id").is_in(asked))))
    until(lambda: any(fit["fit"] and (fit["ranker"] or not ranked) for fit in site.read("fits")))
    return worker


def published(site: Deployment, partitions: list[TopicPartition]) -> int:
    """Committed offsets of the decisions. The few transaction markers among them count too."""
    latest = dict.fromkeys(partitions, OffsetSpec.latest())
    ends = site.admin.list_offsets(latest, isolation_level=IsolationLevel.READ_COMMITTED)
    return sum(end.result().offset for end in ends.values())


def cpu_seconds(pids: list[int]) -> float:
    ticks = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13] for pid in pids)
    return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")


def drain_rate(site: Deployment, count: int, start) -> tuple[float, float]:
    """Decisions a second, and CPU seconds for each, once a tenth of the backlog is done."""
    partitions = site.partitions("decisions")
    before, pids, marks = published(site, partitions), start(), []
    for goal in (count // 10, count):
        done = until(lambda goal=goal: (now := published(site, partitions) - before) >= goal and now, 600)
        marks.append((min(done, count), time.perf_counter(), cpu_seconds(pids)))
    done, seconds, cpu = np.subtract(marks[1], marks[0])
    return done / seconds, cpu / done


def ours(
    address: str, traffic: Traffic, settings: dict | None = None, workers: int = 1
) -> tuple[float, float]:
    frame = frame_of(traffic)
    with deployed(address, settings) as site:
        lead_in(site, frame).stop()
        count = produce(site, frame.slice(LEAD_IN), bad=traffic.bad, form=traffic.form)
        rate, cpu = drain_rate(site, count, lambda: [site.start().process.pid for _ in range(workers)])
        return rate * traffic.rows / count, cpu


def theirs(address: str, name: str, traffic: Traffic) -> float:
    with deployed(address) as site:
        produce(
            site,
            frame_of(replace(traffic, rows=max(traffic.rows, BACKLOG))).head(rows := traffic.rows),
            judged=False,
        )
        python = [sys.executable, "-m", "bench.peers.pipeline", name]
        command = [*(kafka_streams.command() if name == "streams" else python), address, site.topics.prefix]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        with subprocess.Popen(
            command, cwd=site.folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as peer:
            try:
                return drain_rate(site, rows, lambda: [peer.pid])[0]
            finally:
                peer.kill()


def latencies(site: Deployment, frame: pl.DataFrame, rate: int) -> np.ndarray:
    """Milliseconds from producing a transaction to reading its decision, for every seventh."""
    values, keys, judged = encoded(frame), frame["account"].to_list(), judgments(frame)
    first, fraud = int(frame["id"][0][1:]), frame["fraud"].to_list()
    producer = Producer(site.client | {"linger.ms": 2, "enable.idempotence": True})
    reading = {"group.id": "bench", "isolation.level": "read_committed", "enable.auto.commit": False}
    sent_at, waits, sent, read = np.zeros(len(values)), [], 0, 0
    transactions, verdicts = site.topics.name("transactions"), site.topics.name("judgments")
    with closing(Consumer(site.client | reading)) as consumer:
        consumer.assign(
            [TopicPartition(p.topic, p.partition, OFFSET_END) for p in site.partitions("decisions")]
        )
        consumer.poll(1)
        began = time.perf_counter()
        while read < len(values):
            elapsed = time.perf_counter() - began
            assert elapsed < len(values) / rate + 60
            due = min(int(elapsed * rate), len(values))
            sent_at[sent:due] = elapsed
            for row in range(sent, due):
                producer.produce(transactions, values[row], keys[row])
                if fraud[row] or row % int(1 / JUDGED) == 0:
                    producer.produce(verdicts, judged[row])
            producer.poll(0)
            records, sent = consumer.consume(2000, 0.002), due
            rows = [int(orjson.loads(record.value())["id"][1:]) - first for record in records[-read % 7 :: 7]]
            waits += (time.perf_counter() - began - sent_at[rows]).tolist()
            read += len(records)
    return np.array(waits) * 1000


def live(address: str) -> Iterator[Row]:
    frame = frame_of(Traffic())
    with deployed(address, {"snapshot.every": "20s"}) as site:
        worker = lead_in(site, frame)
        p50, p99 = np.percentile(latencies(site, frame.slice(LEAD_IN, 450_000), 10_000), [50, 99])
        goal = f"40 ms, {verdict(p50 <= 40)}; 120 ms, {verdict(p99 <= 120)}"
        yield Row(
            "Latency at 10,000/s with refits and snapshots, p50 and p99",
            f"{p50:.0f} ms, {p99:.0f} ms",
            target=goal,
        )
        worker.stop()
        worker = site.start({"calibration.every": "1m", "snapshot.every": "5m"})
        time.sleep(10)
        before = cpu_seconds([worker.process.pid])
        time.sleep(30)
        share = (cpu_seconds([worker.process.pid]) - before) / 30
        yield Row("An idle worker's share of a core", f"{share:.1%}", target=f"2%, {verdict(share < 0.02)}")


def rows(data: Path) -> Iterator[Row]:
    with running(JavaBroker(tuned=True)) as broker:
        address, one, many = broker.address, Traffic(), Traffic(tenants=1000)
        ours(address, one)  # warms the broker's compiler and ours
        streams, (plain, _) = theirs(address, "streams", one), ours(address, one, PLAIN)
        path = "Kafka to Kafka, exactly-once, judgments flowing, a fit in force"
        yield against(path, plain, "Kafka Streams", streams, 2)
        yield against("The same with the ranker", ours(address, one)[0], "Kafka Streams", streams, 1.6)
        rate, streams = ours(address, many, PLAIN)[0], theirs(address, "streams", many)
        yield against("No ranker, 1,000 tenants of skewed sizes", rate, "Kafka Streams", streams, 4)
        declared = ours(address, Traffic(declared=True), PLAIN | DECLARED)[0]
        yield against("No ranker, transfers and four keys", declared, "the first row", plain, 0.67)
        with running_registry() as url:
            for form, target in ("AVRO", 0.8), ("PROTOBUF", 0.5):
                rate, _ = ours(address, Traffic(form=form), PLAIN | {"input.registry": url})
                yield against(f"No ranker, {form.title()}", rate, "the first row", plain, target)
        yield from live(address)
