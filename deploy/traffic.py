"""Simulated traffic: forty days as history, then the twenty days up to now at about 100 rows a second."""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from worker.cli import main
from worker.simulator import simulate

DAY = timedelta(days=1)


def oddsmith(*arguments: object) -> None:
    main(list(map(str, arguments)), standalone_mode=False)


def play(folder: Path) -> None:
    now = datetime.now(UTC).replace(microsecond=0)
    stream = simulate(days=60, start=now - 60 * DAY)
    is_past = pl.col("time") < now - 20 * DAY
    rows, answers = folder / "transactions.parquet", folder / "judgments.parquet"
    stream.filter(is_past).write_parquet(rows)
    oddsmith("bootstrap", rows, "--labels", "fraud", "--label-delay", "1d")
    for part in stream.filter(~is_past).iter_slices(500):
        part.write_parquet(rows)
        # The engine holds each judgment until its time, a day after the transaction.
        part.select("tenant", "id", pl.col("time") + DAY, productive="fraud").write_parquet(answers)
        oddsmith("send", rows, "--judgments", answers)
        time.sleep(5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        play(Path(name))
