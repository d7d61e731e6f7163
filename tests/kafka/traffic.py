"""Made-up input, and the check that every fault test ends with."""

import random
import threading
from collections import defaultdict
from contextlib import contextmanager

from worker.engine import entries
from worker.engine.core import Engine

TENANTS = ("acme", "bolt", "cora", "dune", "echo")
START = 1_750_000_000


def transactions(start, stop, tenants=TENANTS):
    """Row `n` is the same in every call. Every eleventh is large."""
    return [
        {
            "tenant": tenants[n % len(tenants)],
            "id": f"t{n}",
            "time": START + n,
            "account": f"card-{n * 7919 % 97}",
            "counterparty": f"shop-{n % 13}",
            "amount": round(random.Random(n).lognormvariate(3, 0.5) * (1 if n % 11 else 20), 2),
        }
        for n in range(start, stop)
    ]


def judgments(judged):
    """Large transactions are mostly productive, and others seldom."""
    return [
        {
            "tenant": row["tenant"],
            "id": row["id"],
            "time": row["time"],
            "productive": random.Random(row["id"]).random() < (0.8 if row["amount"] > 100 else 0.05),
        }
        for row in judged
    ]


@contextmanager
def flowing(site):
    """Keeps input coming, keyed by account. Gives the list of transactions sent."""
    sent, done = [], threading.Event()

    def feed():
        while not done.wait(0.05):
            rows = transactions(len(sent), len(sent) + 40)
            site.produce("transactions", rows, key=lambda row: row["account"])
            site.produce("judgments", judgments(rows[::4]))
            sent.extend(rows)

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        yield sent
    finally:
        done.set()
        feeder.join()


def logged(site):
    """Each log partition's offsets and entries."""
    partitions = defaultdict(list)
    for record in site.records("log"):
        partitions[record.partition()].append((record.offset(), entries.decode(record.value())))
    return partitions


def assert_once(site, sent):
    """Each transaction has one decision, and no tenant's state was lost or went back."""
    site.drain()
    decisions = site.wait_for("decisions", len(sent))
    assert sorted((d["tenant"], d["id"]) for d in decisions) == sorted((t["tenant"], t["id"]) for t in sent)
    sequences = defaultdict(list)
    for decision in decisions:
        sequences[decision["tenant"]].append(decision["sequence"])
    for own in sequences.values():
        assert own == list(range(own[0], own[0] + len(own)))
    return decisions


def assert_unharmed(site, sent):
    """Further, nothing was rejected, and the bytes are those of an engine that was never interrupted."""
    decisions = assert_once(site, sent)
    assert site.read("rejected") == []
    expected = []
    for log in logged(site).values():
        engine = Engine(log[0][1])
        for offset, entry in log:
            if messages := engine.apply(offset, entry).decisions:
                expected += messages.lines.data.splitlines()
    for published, made in zip(
        sorted(r.value() for r in site.records("decisions")), sorted(expected), strict=True
    ):
        assert published == made, f"published {published}, but an unbroken engine makes {made}"
    return decisions
