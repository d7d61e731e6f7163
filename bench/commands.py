"""Every other command, start-up included, beside a plain replay of the same rows."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.files import command
from bench.kafka import deployed
from bench.rows import Row
from tests.kafka.broker import JavaBroker, running
from worker.simulator import simulate

SIZES, TENANTS = (30_000, 1_000_000), 12
LABELS = ("--labels", "fraud", "--label-delay", "2d")
DECLARED = ("--set=features.transfers=true", "--set=features.keys=channel,country,email,ip")


def seconds(*arguments: object) -> float:
    return command(*arguments, runs=1)[0]


def on_files(path: Path, last: tuple[str, str], out: Path) -> Iterator[tuple[str, float]]:
    yield "`replay`", seconds("replay", path, "--out", out)
    yield "`explain` of its last row", seconds("explain", out, *last)
    yield "`replay` with transfers and four keys", seconds("replay", path, *DECLARED)
    yield "`replay --format parquet`", seconds("replay", path, "--format", "parquet")
    yield "`check`", seconds("check", path)
    yield "A backtest", seconds("replay", path, *LABELS, "--out", out)
    yield "`report`", seconds("report", out)


def on_kafka(address: str, path: Path, last: tuple[str, str], out: Path) -> Iterator[tuple[str, float]]:
    with deployed(address, {"calibration.every": "1m", "calibration.max_age": "3650d"}) as site:
        here = site.arguments()
        yield "`bootstrap`", seconds("bootstrap", path, *LABELS, *here)
        worker = site.start()
        site.drain()
        yield "`status` beside a worker", seconds("status", *here)
        worker.stop()
        yield "`status` with none", seconds("status", *here)
        began, worker = time.perf_counter(), site.start()
        worker.wait_for("partition taken", len(site.partitions("transactions", "judgments", "log")))
        yield "A worker's start and restore", time.perf_counter() - began
        worker.stop()
        yield "`record`", seconds("record", "--out", out, *here)
        yield "`verify`", seconds("verify", out)
        yield "`explain` on the recording", seconds("explain", out, *last)
        yield "`apply --dry-run`", seconds("apply", "--dry-run", *here)
        yield "`send`", seconds("send", path, *here)


def rows(data: Path) -> Iterator[Row]:
    taken: dict[str, list[float]] = {}
    with running(JavaBroker(tuned=True)) as broker, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in SIZES:
            frame = simulate(
                7, transactions=size, tenants=TENANTS, transfers=True, extras=True, fraud_share=0.02
            )
            frame.drop("pattern").write_parquet(path := folder / f"{size}.parquet")
            last = frame.select("tenant", "id").row(-1)
            paths = (
                *on_files(path, last, folder / "out"),
                *on_kafka(broker.address, path, last, folder / "audit"),
            )
            for path_name, own in paths:
                taken.setdefault(path_name, []).append(own)
            shutil.rmtree(folder / "audit")
        cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        first = command("replay", folder / f"{SIZES[0]}.parquet", runs=1, env=cold)[0]
    replay = taken["`replay`"][1]
    for name, (small, large) in taken.items():
        yield Row(name, f"{small:.1f} s, {large:.1f} s", f"`replay`: {replay:.1f} s", f"{large / replay:.2f}")
    yield Row("The first `replay` after an install, which compiles", f"{first:.0f} s")
