"""Seconds from being assigned its partitions to scoring again, for a worker with a large state.

python -m bench.restore [--accounts 1000000] [--decisions 5000000]
"""

import time
from datetime import datetime

import click
import polars as pl

from bench.kafka import deployed, produce, published
from tests.kafka.broker import JavaBroker, running
from tests.kafka.deployment import Deployment, until
from worker.simulator import simulate

SETTINGS = {"memory.megabytes": 8192, "calibration.every": "1m", "snapshot.every": "1h"}
PROBE = 1000
UNSAVED = 1_000_000


def resume(site: Deployment, probe: pl.DataFrame) -> float:
    """Start a worker with some transactions waiting. Seconds from its assignment to their decisions."""
    partitions = site.partitions("decisions")
    goal = published(site, partitions) + produce(site, probe, judged=False)
    worker = site.start()
    until(lambda: published(site, partitions) >= goal)
    return time.time() - datetime.fromisoformat(worker.wait_for("partitions assigned")["time"]).timestamp()


@click.command()
@click.option("--accounts", default=1_000_000)
@click.option("--decisions", default=5_000_000)
@click.option("--tenants", default=1)
def main(accounts: int, decisions: int, tenants: int) -> None:
    unsaved = min(UNSAVED, decisions)
    frame = simulate(transactions=decisions + unsaved + 2 * PROBE, tenants=tenants, days=100)
    frame = frame.with_columns(account=pl.format("a{}", pl.int_range(pl.len()) * 7919 % accounts))
    held, rest = frame.head(decisions), frame.slice(decisions)
    print(
        f"{held.n_unique(['tenant', 'account']):,} accounts, {decisions:,} remembered decisions", flush=True
    )
    with running(JavaBroker(tuned=True)) as broker, deployed(broker.address, SETTINGS) as site:
        worker = site.start()
        produce(site, held, judged=False)
        site.drain()
        worker.stop()
        print(f"After SIGTERM: {resume(site, rest.head(PROBE)):.1f} s", flush=True)

        produce(site, rest.slice(PROBE, unsaved), judged=False)
        site.drain()
        site.workers[-1].kill()
        until(lambda: site.members() == 0)
        seconds = resume(site, rest.tail(PROBE))
        print(f"After kill -9, with {unsaved:,} more transactions since the snapshot: {seconds:.1f} s")


if __name__ == "__main__":
    main()
