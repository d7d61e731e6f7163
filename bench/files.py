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


def command(*arguments: object, runs: int = 3, env: dict | None = None) -> tuple[float, int]:
    """The median of its seconds, with that run's peak memory in bytes."""
    taken = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as out:
            line = [Path(sys.executable).with_name("oddsmith"), *arguments]
            line += ["--out", out] if "replay" in line and "--out" not in line else []
            began = time.perf_counter()
            timed = subprocess.run(
                [sys.executable, "-Sc", _PEAK, *map(str, line)], check=True, capture_output=True, env=env
            )
            taken.append((time.perf_counter() - began, 1024 * int(timed.stdout.split()[-1])))
    return sorted(taken)[runs // 2]


def _peaks(folder: Path) -> Iterator[Row]:
    """The tenant's ceiling keeps its state the same."""
    streams = [simulate(transactions=size, tenants=1, days=100) for size in (SIZE // 4, 10 * SIZE // 4)]
    for form, writer in WRITERS.items():
        peaks = []
        for stream in streams:
            getattr(stream, writer)(path := folder / f"sized.{form}")
            peaks.append(command("replay", path, "--set=memory.megabytes=64", runs=1)[1] / 1e6)
        yield Row(
            f"Peak memory of a replay of {len(streams[1]):,} rows, {form}",
            f"{peaks[1]:.0f} MB",
            f"a tenth of them: {peaks[0]:.0f} MB",
            f"{peaks[1] / peaks[0]:.2f}",
            f"flat, {verdict(peaks[1] < 1.25 * peaks[0])}",
        )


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
        yield from _peaks(folder)
    finally:
        shutil.rmtree(folder)

    if (handbook := data / "handbook.parquet").exists():
        size = pl.scan_parquet(handbook).select(pl.len()).collect().item()
        yield against("Replay of handbook", size / command("replay", handbook)[0], "River", river, 25)
        taken, _ = command("replay", handbook, "--labels", "fraud", "--judge", "all")
        yield against(
            "Backtest of handbook, all judged, with ranker and refits", size / taken, "River", river, 4
        )
