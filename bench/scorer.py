"""`worker.Scorer`, one transaction a call."""

import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from bench.rows import Row, verdict
from worker import Scorer
from worker.simulator import simulate

PAST, CALLS = 100_000, 20_000


def taught() -> tuple[Scorer, list[dict]]:
    """A scorer with a ranker and a fit, and the transactions to come."""
    frame = simulate(transactions=PAST + CALLS, tenants=1)
    scorer, past = Scorer({"labels.coverage": "all", "labels.maturity": "7d"}), frame.head(PAST)
    scorer.score(past)
    scorer.judge(past.filter("fraud").select("tenant", "id", pl.col("time") + timedelta(1), productive=True))
    assert scorer.refit()[0]["ranker"]
    return scorer, frame.tail(CALLS).drop("fraud", "pattern").to_dicts()


def rows(data: Path) -> Iterator[Row]:
    (scorer, coming), taken = taught(), []
    for transaction in coming:
        began = time.perf_counter()
        scorer.score(transaction)
        taken.append(1000 * (time.perf_counter() - began))
    p50, p99 = np.percentile(taken, [50, 99])
    path = "`Scorer` with a ranker, one transaction a call, p50 and p99"
    yield Row(path, f"{p50:.2f} ms, {p99:.2f} ms", target=f"p99 0.5 ms, {verdict(p99 <= 0.5)}")
