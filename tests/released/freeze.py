"""Freezes what a release stores, so that every later one can be tested on it.

Copy this folder into a checkout of the release, and run there: python -m tests.released.freeze OUT.tar.xz

A small deployment runs on a real broker. The archive holds:

transactions.parquet   the simulated stream, of which the first `sent` rows were sent
deployment.msgpack     the log and the state topic, and how far each reached after a kill and a clean stop
whole/, late/          a recording from the genesis, and one made after the log's beginning had expired
"""

import json
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from tests.kafka.broker import JavaBroker, running
from tests.kafka.deployment import Deployment, until
from worker.simulator import simulate

SETTINGS = {
    "topics.partitions": 1,
    "kafka.session_timeout": "2s",
    "forest.window": 200,
    "features.signals": "risk",
    "review.share": 0.03,
    "calibration.every": "300ms",
    "labels.coverage": "all",
    "labels.maturity": "2d",
    "memory.megabytes": 1,
}
SNAPSHOT, SENT, STEP, EARLY = 7000, 9000, 1000, 400


def stream():
    frame = simulate(transactions=12_000, tenants=2, days=40, fraud_share=0.04).drop("pattern")
    risk = np.random.default_rng(0).normal(frame["fraud"].to_numpy(), 1).round(2)
    return frame.with_columns(signals=pl.struct(risk=pl.Series(risk)))


def messages(frame):
    return frame.with_columns(pl.col("time").dt.strftime("%FT%TZ")).to_dicts()


def judge(site, frame):
    """Frauds are reported an hour late, and every tenth other row is cleared."""
    judged = frame.filter(pl.col("fraud") | pl.col("id").str.ends_with("0"))
    late = pl.col("time") + pl.duration(hours=1)
    site.produce("judgments", messages(judged.select("tenant", "id", late, productive="fraud")))


def send(site, frame):
    for part in frame.iter_slices(STEP):
        fits = len(site.read("fits"))
        site.produce("transactions", messages(part.drop("fraud")))
        judge(site, part)
        site.drain()
        if len(site.read("decisions")) > 3 * STEP:
            until(lambda fits=fits: len(site.read("fits")) > fits)


def reach(site):
    """How far the topics and the group reach, and what the release says of its tenants."""
    asked = [ConsumerGroupTopicPartitions(site.topics.group, site.partitions("log"))]
    (group,) = site.admin.list_consumer_group_offsets(asked).values()
    return {
        "log": len(site.records("log")),
        "state": len(site.records("state")),
        "committed": group.result().topic_partitions[0].offset,
        "status": list(map(json.loads, site.command("status", "--json").splitlines())),
    }


def freeze(site, folder):
    frame = stream()
    frame.write_parquet(folder / "transactions.parquet")
    site.command("topics")
    worker = site.start()
    send(site, frame.head(SNAPSHOT))
    forgotten = frame.head(SNAPSHOT).join(frame.slice(SNAPSHOT), on="account", how="anti").row(-1, named=True)
    site.command("forget", forgotten["tenant"], "--account", forgotten["account"])
    site.drain()
    worker.stop()

    site.settings["review.sample"] = 0.02
    site.command("apply")
    worker = site.start()
    send(site, frame[SNAPSHOT:SENT])
    judge(site, frame.slice(SENT, EARLY))  # these wait for their transactions
    site.drain()
    worker.kill()
    stops = {"killed": reach(site)}
    worker = site.start()
    worker.wait_for("partition taken", 3)
    worker.stop()
    stops["clean"] = reach(site)
    assert all(each["fit"] and each["waiting"] for each in stops["clean"]["status"])
    assert any(each["ranker"] for each in stops["clean"]["status"])

    deployment = {
        "sent": SENT,
        "forgotten": [forgotten["tenant"], forgotten["account"]],
        "log": [(record.offset(), record.value()) for record in site.records("log")],
        "state": [(record.key(), record.value()) for record in site.records("state")],
        "stops": stops,
    }
    (folder / "deployment.msgpack").write_bytes(msgspec.msgpack.encode(deployment))
    site.command("record", "--out", folder / "whole")
    for deleted in site.admin.delete_records([TopicPartition(site.topics.name("log"), 0, 2)]).values():
        deleted.result()
    site.command("record", "--out", folder / "late")


def main(out):
    with tempfile.TemporaryDirectory() as name, running(JavaBroker()) as broker:
        folder = Path(name, "frozen")
        folder.mkdir()
        with closing(Deployment(broker.address, Path(name), SETTINGS)) as site:
            freeze(site, folder)
        with tarfile.open(out, "w:xz", preset=9) as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
