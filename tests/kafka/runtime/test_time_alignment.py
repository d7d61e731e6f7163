import json

import numpy as np
from confluent_kafka import Producer

from tests.kafka.deployment import until
from tests.kafka.traffic import assert_once, judgments, logged, transactions
from worker.engine.entries import Tick, Transactions
from worker.kafka.client.cluster import now
from worker.kafka.runtime.intake_task import LEAD

DISORDER = 1600


def test_two_workers_log_a_backlog_nearly_in_the_order_produced(bare):
    bare.create("transactions", 8)
    bare.settings |= {"kafka.disorder": DISORDER, "calibration.every": "100ms"}
    bare.command("topics")
    workers = [bare.start(), bare.start()]
    until(lambda: all(len(worker.events("partition taken")) >= 6 for worker in workers))
    until(lambda: all(len(w.events("partitions assigned")[-1]["partitions"]) == 6 for w in workers))

    # One commit makes the whole backlog appear at once. Partition 0 has a third of it, and 7 next to nothing.
    sent, began = transactions(0, 24_000, ["acme"]), now() // 1000 - 60_000
    places = np.random.default_rng(0).choice(8, len(sent), p=[0.33, *[0.11] * 6, 0.01]).tolist()
    producer = Producer(bare.client | {"transactional.id": bare.topics.prefix + "upstream"})
    producer.init_transactions()
    producer.begin_transaction()
    for n, (row, place) in enumerate(zip(sent, places, strict=True)):
        producer.produce(
            bare.topics.name("transactions"), json.dumps(row), partition=place, timestamp=began + n
        )
    producer.commit_transaction()
    produced = now()

    order = np.array([int(decision["id"][1:]) for decision in assert_once(bare, sent)])
    displacement = np.abs(order - np.arange(len(order)))
    assert np.quantile(displacement, 0.95) < DISORDER

    (log,) = (log for log in logged(bare).values() if any(isinstance(e, Transactions) for _, e in log))
    last = max(offset for offset, entry in log if isinstance(entry, Transactions))
    early = [entry for offset, entry in log if isinstance(entry, Tick) and offset < last]
    assert all((tick.transactions_watermark or 0) < produced for tick in early)


def test_intake_waits_for_scoring(bare):
    bare.settings |= {"topics.partitions": 1, "web.port": 0}
    bare.command("topics")
    # This worker's restore never ends.
    worker = bare.start(hang=["worker.kafka.runtime.scoring_task:ScoringTask.recover"])
    worker.wait_for("partition taken", 2)
    sent = transactions(0, LEAD + 3, ["acme"])
    for count, row in enumerate(sent, 1):
        bare.produce("transactions", [row])
        until(lambda count=count: len(bare.records("log")) > min(count, LEAD))
    bare.produce("judgments", judgments(sent[:1]))
    until(lambda: bare.lag("judgments") == 0)
    assert bare.lag("transactions") == 3
    worker.stop()
