"""Kafka to Kafka beside the Python peers, and with more tenants, rows, accounts, faults and workers."""

from collections.abc import Iterator
from pathlib import Path

from bench.kafka import BACKLOG, PLAIN, Traffic, ours, theirs
from bench.rows import Row, against
from tests.kafka.broker import JavaBroker, running


def rows(data: Path) -> Iterator[Row]:
    with running(JavaBroker(tuned=True)) as broker:
        address = broker.address
        ours(address, Traffic())  # warms the broker's compiler and ours
        plain, _ = ours(address, Traffic(), PLAIN)
        yield against("No ranker, one tenant", plain, "Quix", theirs(address, "quix", Traffic(200_000)), 10)
        yield against("The same", plain, "Faust, not exactly-once", theirs(address, "faust", Traffic(50_000)))
        roomy = PLAIN | {"memory.megabytes": 8192}
        for path, traffic, target in (
            ("10,000 tenants of skewed sizes", Traffic(tenants=10_000), 0.25),
            ("10% malformed or resent", Traffic(bad=0.1), 0.5),
            ("ten times the backlog", Traffic(10 * BACKLOG), None),
            ("5 million accounts", Traffic(5 * BACKLOG, accounts=5_000_000), 0.25),
        ):
            rate, _ = ours(address, traffic, roomy if traffic.accounts else PLAIN)
            yield against(f"No ranker, {path}", rate, "one tenant", plain, target)
        one, two = (ours(address, Traffic(tenants=20), PLAIN, workers)[1] * 1e6 for workers in (1, 2))
        path = "CPU time a transaction, 20 tenants, two workers"
        yield Row(path, f"{two:.1f} µs", f"one worker: {one:.1f} µs", f"{two / one:.2f}", "level")
