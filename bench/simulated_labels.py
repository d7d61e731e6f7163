"""Conformal sets, a wave, rare fraud and high volume, on simulated streams.

python -m bench.simulated_labels [sets] [wave] [rare] [volume]
"""

import tempfile
from datetime import timedelta
from pathlib import Path

import click
import numpy as np
import polars as pl

from worker import Scorer
from worker.replay.backtest import Backtest
from worker.replay.files import replay
from worker.replay.output import Folder
from worker.settings import Duration, load
from worker.settings.input import InputSettings
from worker.simulator import simulate
from worker.tables import read

DAY = ((pl.col("time") - pl.col("time").min()).dt.total_days()).alias("day")


def decided(frame: pl.DataFrame, judge: str, delay: str) -> pl.DataFrame:
    """The frame with each row's `day`, `probability` and `plausible` in a backtest."""
    with tempfile.TemporaryDirectory() as name:
        frame.write_parquet(path := Path(name, "stream.parquet"))
        dataset, plan = read([path], InputSettings(), labels="fraud"), Backtest(judge, Duration.parse(delay))
        with Folder(Path(name, "out")) as folder:
            replay(dataset, load(None, [], {}), folder, backtest=plan)
        schema = {"id": pl.String, "probability": pl.Float64, "plausible": pl.List(pl.String)}
        return frame.join(
            pl.read_ndjson(Path(name, "out/decisions.jsonl"), schema=schema), "id"
        ).with_columns(DAY)


def sets() -> None:
    for rows, seeds in ((150_000, 20), (1_500_000, 2)):
        held, both = [], []
        for seed in range(seeds):
            frame = simulate(seed, transactions=rows, tenants=1, fraud_share=0.01)
            given = decided(frame, "selected", "1d").drop_nulls("plausible")
            held.append(given.filter("fraud")["plausible"].list.contains("productive").mean())
            both.append((given["plausible"].list.len() == 2).mean())
        print(
            f"sets on {rows:,} rows hold {np.mean(held):.1%} of frauds, and 80% or more in "
            f"{np.sum(np.array(held) >= 0.8)} of {seeds} seeds; {np.mean(both):.1%} hold both labels"
        )


def by_month(rows: pl.DataFrame, first: int) -> str:
    given = pl.col("probability").is_not_null()
    months = (
        rows.filter(pl.col("day") >= first)
        .group_by((pl.col("day") - first) // 30)
        .agg(ratio=pl.col("probability").sum() / (pl.col("fraud") & given).sum(), given=given.mean())
    )
    return ", ".join(f"{ratio:.2f} on {share:.0%}" for _, ratio, share in months.sort("day").rows())


def wave() -> None:
    for judge in ("selected", "all"):
        for seed in range(3):
            frame = simulate(seed, transactions=70_000, tenants=1, days=164, fraud_share=0.1)
            spared = pl.col("account").hash(seed) % 12 == 0
            frame = frame.filter(~pl.col("fraud") | (DAY < 14) | spared)
            print(f"wave, {judge}, each month after it: {by_month(decided(frame, judge, '7d'), 14)}")


def rare() -> None:
    for judge in ("selected", "both", "all"):
        for seed in range(3):
            frame = simulate(seed, transactions=180_000, tenants=1, days=180, fraud_share=0.003)
            print(f"three frauds a day, {judge}, from day 60: {by_month(decided(frame, judge, '7d'), 60)}")


def volume(days: int = 30, daily: int = 20 * 86_400) -> None:
    """Each day's frauds are reported with their identifiers, after a lognormal delay."""
    scorer, random = Scorer({"labels.coverage": "all"}), np.random.default_rng(0)
    pending, sent, rejected, fullest = [], 0, 0, 0
    for day in range(days):
        frame = simulate(day, transactions=daily, tenants=1, days=1, fraud_share=0.002).with_columns(
            pl.col("time") + timedelta(day), id=pl.format(f"{day}-{{}}", "id")
        )
        frauds = frame.filter("fraud").with_columns(
            transaction_time="time", productive=True, source=pl.lit("outcome")
        )
        delay = pl.Series(random.lognormal(np.log(8), 0.7, len(frauds)) * 86_400e6).cast(pl.Duration("us"))
        pending.append(frauds.with_columns(pl.col("time") + delay))
        for part in frame.iter_slices(200_000):
            scorer.score(part)
            rejected += len(scorer.rejected)
            waiting, due = pl.concat(pending), pl.col("time") <= part["time"][-1]
            pending, reports = [waiting.filter(~due)], waiting.filter(due)
            scorer.judge(reports, strict=False)
            (status,) = scorer.status().values()
            sent, rejected = sent + len(reports), rejected + len(scorer.rejected)
            fullest = max(fullest, status["memory"])
    print(
        f"20 a second for {days} days: at most {fullest >> 20:,} MB; {rejected} of {sent:,} reports lost; "
        f"{status['found']:.0%} of the latest found and {status['placed']:.0%} placed; "
        f"probability: {status['reason'] or 'yes'}"
    )


PARTS = {part.__name__: part for part in (sets, wave, rare, volume)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    for part in parts or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main()
