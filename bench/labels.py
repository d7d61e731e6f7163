"""Detection and calibration from day 60 on, under the labels that real teams have.

python -m bench.labels [CASE]... [--data DIR] [--sets handbook,banksim] [--draws N]
"""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import click
import numpy as np

from bench.calibration import FitsOnly
from worker.ranker import average_precision
from worker.replay.backtest import Backtest
from worker.replay.files import replay
from worker.settings import Duration, load
from worker.settings.duration import DAY
from worker.settings.input import InputSettings
from worker.tables import NO_TIME, Dataset, read
from worker.wire.batch import PRODUCTIVE

ALL = ["labels.coverage=all"]
WEEK = [*ALL, "labels.maturity=8d"]


@dataclass(frozen=True)
class Case:
    judge: str | None = None
    """None sends only a file of reports."""
    median: float | None = None
    """Days, of a lognormal delay. None is exactly a week."""
    settings: list[str] = field(default_factory=list)
    identifiers: bool = False
    reported: float = 1


CASES = {
    "chargebacks": Case(None, 20, ALL),
    "both": Case("both", 20),
    "16MB": Case(None, None, [*WEEK, "memory.megabytes=16"]),
    "8MB": Case(None, None, [*WEEK, "memory.megabytes=8"], identifiers=True),
    "all": Case("all"),
    "selected": Case("selected"),
    "quick": Case(None, 5, ALL),
    "slow": Case(None, 45, ALL),
    "both-all": Case("both", 20, ALL),
    "a-third": Case("both", 20, reported=1 / 3),
}


def delays(case: Case, rows: int, seed: int) -> np.ndarray:
    if case.median is None:
        return np.full(rows, 7 * DAY)
    random = np.random.default_rng(seed)
    days = np.minimum(random.lognormal(np.log(case.median), 0.7, rows), 89)
    return (np.where(random.random(rows) < case.reported, days, 10_000) * DAY).astype(np.int64)


def run(dataset: Dataset, case: Case, seed: int, more: tuple[str, ...] = ()) -> tuple[np.ndarray, dict]:
    """Each row's results, and the summary."""
    fraud, time = dataset.labels == PRODUCTIVE, dataset.batch.rows["time"]
    timed = replace(dataset, label_times=np.where(fraud, time + delays(case, len(time), seed), NO_TIME))
    settings = load(None, [f"forest.seed={seed}", *case.settings, *more], {})
    backtest = Backtest(case.judge or "all", Duration((90 if case.median else 7) * DAY))
    reports = None
    if not case.judge:
        batch = backtest.judgments(timed, dataset.labels)
        batch.rows["outcome"] = True
        if case.identifiers:
            batch.rows["made_at"], batch = time, replace(batch, texts=dataset.batch.texts)
        reports, backtest = Dataset(batch.take(np.flatnonzero(fraud)), []), None
    with tempfile.TemporaryDirectory() as path, FitsOnly(Path(path)) as folder:
        replayed = replay(timed, settings, folder, reports, backtest)
    return replayed.results, replayed.summary


def figures(dataset: Dataset, results: np.ndarray, summary: dict) -> str:
    time, fraud, p = dataset.batch.rows["time"], dataset.labels == PRODUCTIVE, results["probability"]
    day, given = (time - time[0] // DAY * DAY) / DAY, ~np.isnan(p)
    months = [given & (day >= start) & (day < start + 30) for start in range(30, int(day[-1]) - 14, 30)]
    ratios = [f"{p[each].sum() / fraud[each].sum():.2f}" if fraud[each].any() else "-" for each in months]
    late, found = day >= 60, min(each["found"] or 0 for each in summary["tenants"].values())
    return (
        f"average precision {average_precision(p[late], fraud[late]):.3f}; "
        f"first on day {day[given].min(initial=np.inf):.0f}, then on {given[late].mean():.1%}; "
        f"predicted over actual by month from day 30: {' '.join(ratios)}; found {found:.0%}"
    )


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
@click.option("--sets", default="handbook,banksim")
@click.option("--draws", default=3)
def main(cases: tuple[str, ...], data: Path, sets: str, draws: int) -> None:
    for name in sets.split(","):
        dataset = read([data / f"{name}.parquet"], InputSettings(), labels="fraud")
        for case in cases or CASES:
            for seed in range(draws):
                print(
                    f"{name} {case} {seed}: {figures(dataset, *run(dataset, CASES[case], seed))}", flush=True
                )


if __name__ == "__main__":
    main()
