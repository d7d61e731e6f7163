"""How long a tenant of 1 GB holds up the engine that it shares, at each kind of work that grows with it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from bench.rows import Row, verdict
from worker import tables
from worker.engine.entries import Configure, Judgments, Tick, Transactions
from worker.engine.snapshot import Snapshot
from worker.refit.evidence import freeze
from worker.refit.run import refit
from worker.scorer.driver import new_engine
from worker.settings import load
from worker.settings.duration import NEVER
from worker.simulator import simulate

ROWS, STEP = 5_400_000, 2048
SETTINGS = ["labels.coverage=all", "labels.maturity=8d"]
TARGET = 0.2


def longest() -> dict[str, float]:
    """Seconds, of the longest call of each kind. A worker can serve other tenants between any two calls."""
    settings, frame = load(None, SETTINGS, {}), simulate(transactions=ROWS, tenants=1, days=100)
    batch = tables.of_frame(frame, settings.input).batch
    reports = frame.filter("fraud").select("tenant", "id", "time", productive="fraud")
    reports = tables.of_frame(reports, settings.input, judgments=True).batch
    engine, offsets, held = new_engine(settings), count(), defaultdict[str, float](float)
    starts, stored = iter(range(0, ROWS, STEP)), set[str]()

    def timed(kind: str, work: Callable, *arguments: object):
        began = time.perf_counter()
        result = work(*arguments)
        held[kind] = max(held[kind], time.perf_counter() - began)
        return result

    def score() -> None:
        start = next(starts)
        entry = Transactions(batch.take(np.arange(start, start + STEP)), NEVER)
        before, began = sum(len(each.decisions) for each in engine.tenants.values()), time.perf_counter()
        engine.apply(next(offsets), entry)
        kind = "thinning" if len(engine.tenants["sim-cards"].decisions) < before else "growing"
        held[kind] = max(held.get(kind, 0), time.perf_counter() - began) if start > 50 * STEP else 0

    def snapshot() -> None:
        chunks, made = Snapshot(engine, frozenset(stored)).chunks(), 0
        while chunk := timed("a snapshot", next, chunks, None):
            stored.add(chunk[0])
            if (made := made + 1) % 200 == 0:
                score()

    def fit(kind: str) -> None:
        entry = refit(timed(kind, freeze, tenant, engine.offset))
        timed(kind, engine.apply, next(offsets), entry)

    small = new_engine(load(None, [*SETTINGS, "memory.megabytes=1"], {}))  # it compiles what thinning takes
    small.apply(0, Transactions(batch.take(np.arange(50 * STEP)), NEVER))
    score()
    tenant = engine.tenants["sim-cards"]
    engine.apply(next(offsets), Judgments(reports, NEVER))
    while tenant.nbytes < 0.93 * settings.memory.ceiling:
        score()
    engine.apply(next(offsets), Tick("refit", NEVER, NEVER, NEVER))
    fit("compiling")
    snapshot()
    fit("a refit")
    while "thinning" not in held:
        score()
    snapshot()
    for kind, trees in ("compiling", 26), ("reshaping", 40):
        engine.apply(
            next(offsets), Configure(load(None, [*SETTINGS, f"forest.trees={trees}"], {}).engine().to_dict())
        )
        fit(kind)
    del held["compiling"]
    return held


def longest_when_full() -> float:
    """Of any step of a tenant of 20 transactions a second, until its stubs have filled their room too."""
    settings, frame = load(None, [], {}), simulate(transactions=1_000_000, tenants=1)
    engine, longest = new_engine(settings), 0.0
    for lap in range(20):
        number = pl.int_range(pl.len()) + lap * len(frame)
        again = frame.with_columns(id=number, time=1_700_000_000 + number // 20)
        batch = tables.of_frame(again, settings.input).batch
        for start in range(0, len(batch), STEP):
            entry = Transactions(batch.take(np.arange(start, min(start + STEP, len(batch)))), NEVER)
            began = time.perf_counter()
            engine.apply(engine.offset + 1, entry)
            longest = max(longest, time.perf_counter() - began)
    return longest


def rows(data: Path) -> Iterator[Row]:
    for kind, seconds in (longest() | {"thinning, once its stubs are full": longest_when_full()}).items():
        goal = f"{TARGET} s, {verdict(seconds <= TARGET)}"
        yield Row(
            f"The longest that a tenant of 1 GB holds up others, by {kind}", f"{seconds:.2f} s", target=goal
        )
