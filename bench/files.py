"""`oddsmith replay` as a whole command, start-up included."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from bench.peers import river_forest
from bench.rows import Row, against, verdict
from worker.simulator import simulate

SIZE = 2_000_000
# A small parent, because a child's peak memory starts from its parent's.
_PEAK = (
    "import os, sys; _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0);"
    "print(usage.ru_maxrss); sys.exit(status > 0)"
)
WRITERS = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson"}


def command(*arguments: object, runs: int = 3) -> tuple[float, int]:
    """The median of its seconds, with that run's peak memory in bytes."""
    taken = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as out:
            line = [Path(sys.executable).with_name("oddsmith"), *arguments]
            line += ["--out", out] if "replay" in line else []
            began = time.perf_counter()
            timed = subprocess.run([sys.executable, "-Sc", _PEAK, *line], check=True, capture_output=True)
            taken.append((time.perf_counter() - began, 1024 * int(timed.stdout.split()[-1])))
    return sorted(taken)[runs // 2]


def rows(data: Path) -> Iterator[Row]:
    river, folder = river_forest.rate(), Path(tempfile.mkdtemp())
    try:
        simulate(transactions=1000, tenants=1).write_csv(small := folder / "small.csv")
        command("replay", small, runs=1)
        for name, arguments, most in (
            ("`--help`", ["--help"], 0.3),
            ("Replay of 1,000 rows", ["replay", small], 2),
        ):
            taken, _ = command(*arguments)
            yield Row(name, f"{taken:.2f} s", target=f"{most} s, {verdict(taken <= most)}")

        stream = simulate(transactions=SIZE, tenants=1, days=100).drop("fraud", "pattern")
        for form, writer in WRITERS.items():
            getattr(stream, writer)(path := folder / f"stream.{form}")
            yield against(
                f"Replay of {SIZE:,} rows, {form}", SIZE / command("replay", path)[0], "River", river, 20
            )
        for size in (SIZE // 2, 5 * SIZE):
            simulate(transactions=size, tenants=1, days=100).write_parquet(path := folder / "sized.parquet")
            taken, peak = command("replay", path, runs=1)
            yield against(
                f"Replay of {size:,} rows, parquet (peak {peak / 1e9:.1f} GB)", size / taken, "River", river
            )
    finally:
        shutil.rmtree(folder)

    if (handbook := data / "handbook.parquet").exists():
        size = pl.scan_parquet(handbook).select(pl.len()).collect().item()
        yield against("Replay of handbook", size / command("replay", handbook)[0], "River", river, 25)
        taken, _ = command("replay", handbook, "--labels", "fraud", "--judge", "all")
        yield against(
            "Backtest of handbook, all judged, with ranker and refits", size / taken, "River", river, 4
        )
