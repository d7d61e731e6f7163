"""Average precision on the public data sets, from day 60 on with labels 7 days late, as the mean of 3 seeds.

python -m bench.detection [--data DIR]
"""

from pathlib import Path

import click
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from bench.calibration import DATA_SETS, backtest
from bench.peers import river_forest
from worker.features import Features, events
from worker.forest import Forest
from worker.ranker import average_precision
from worker.settings.input import InputSettings
from worker.tables import read

SEEDS = range(3)
RIVER_SEED = 0


def river_scores(frame: pl.DataFrame) -> np.ndarray:
    """River's forest on the coordinates that oddsmith's sees."""
    named = {name: frame[name] for name in ("account", "counterparty", "category") if name in frame.columns}
    features, model = Features(), river_forest.forest(RIVER_SEED)
    values = features.observe(events(time=frame["time"].dt.epoch("s"), amount=frame["amount"], **named))
    points = features.coordinates(values).tolist()
    return np.array([river_forest.score_learn(model, dict(enumerate(point))) for point in points])


def handbooks_test(frame: pl.DataFrame) -> np.ndarray:
    """Its test week, less each day's accounts with a fraud from 25 July up to eight days before."""
    day = pl.col("time").dt.date()
    first_fraud = day.filter(pl.col("fraud") & (day >= pl.date(2018, 7, 25))).min().over("account")
    known = (first_fraud <= day - pl.duration(days=8)).fill_null(False)
    return (
        frame.select(day.is_between(pl.date(2018, 8, 8), pl.date(2018, 8, 14)) & ~known)
        .to_series()
        .to_numpy()
    )


def show(name: str, figures: list[float]) -> None:
    each = ", ".join(f"{figure:.3f}" for figure in figures)
    print(f"  {name}: {np.mean(figures):.3f}" + (f" ({each})" if len(figures) > 1 else ""), flush=True)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), default="../shared/data")
def main(data: Path) -> None:
    for name in DATA_SETS:
        print(name)
        dataset = read([data / f"{name}.parquet"], InputSettings(), labels="fraud")
        frame = pl.read_parquet(data / f"{name}.parquet").sort("time", maintain_order=True)
        runs = [backtest(dataset, "all", seed, ranker=True) for seed in SEEDS]
        show("score, which uses no labels", [average_precision(r["score"], y) for r, y in runs])
        fraud = runs[0][1]
        if name == "handbook":
            test = handbooks_test(frame.tail(len(fraud)))
            figures = [average_precision(r["probability"][test], y[test]) for r, y in runs]
            show(f"its own test ({test.sum():,} rows, {fraud[test].sum()} frauds)", figures)
        show("sorting by amount", [average_precision(frame["amount"].tail(len(fraud)), fraud)])
        show(
            "River's forest on the same features",
            [average_precision(river_scores(frame)[-len(fraud) :], fraud)],
        )

    for name in ("shuttle", "http", "smtp"):
        table = pl.read_csv(data / f"streams/{name}.csv.gz", infer_schema_length=None).to_numpy()
        points, label = (table[:, :-1] - table[:, :-1].min(0)) / np.ptp(table[:, :-1], axis=0), table[:, -1]
        runs = [Forest(points.shape[1], seed=seed).score_learn(points) for seed in SEEDS]
        print(name)
        show(
            "AUC of the forest alone, after warm-up", [roc_auc_score(label[s >= 0], s[s >= 0]) for s in runs]
        )


if __name__ == "__main__":
    main()
