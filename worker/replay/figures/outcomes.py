"""What a replay with labels or judgments leaves for the report and for comparisons."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.replay.backtest import Backtest
from worker.replay.figures.summary import backtest_figures
from worker.replay.judge import FileJudge
from worker.settings import EngineSettings
from worker.tables import Dataset
from worker.wire.batch import PRODUCTIVE, UNPRODUCTIVE, Batch
from worker.wire.outgoing import QUEUES

_KNOWN = (PRODUCTIVE, UNPRODUCTIVE)


def measure(
    folder: Path, dataset: Dataset, judge: FileJudge, backtest: Backtest | None, settings: EngineSettings
) -> dict[str, Any] | None:
    """Writes `outcomes.parquet` if any is known. A backtest adds `resamples.parquet` and has figures."""
    batch, results = dataset.batch, judge.results
    if backtest is None:
        # An earlier replay's file is gone by now, so one of that name is the user's own judgments.
        if (labels := judge.labels()).any() and not (folder / "outcomes.parquet").exists():
            _write_outcomes(folder, batch, results, labels, np.zeros(len(batch), bool))
        return None
    labels = np.asarray(dataset.labels)
    measured = backtest.measured(dataset) & results["decided"] & np.isin(labels, _KNOWN)
    _write_outcomes(folder, batch, results, labels, measured)
    figures = backtest_figures(dataset, results, measured, backtest, settings)
    draws = [
        (tenant, name, estimate.draws.tolist())
        for tenant, own in figures.items()
        for name, estimate in own.ours.items()
        if estimate.draws is not None
    ]
    schema: dict[str, Any] = {"tenant": pl.String, "figure": pl.String, "draws": pl.List(pl.Float32)}
    pl.DataFrame(draws, schema, orient="row").write_parquet(folder / "resamples.parquet")
    return figures[None].summary


def _write_outcomes(folder: Path, batch: Batch, results: Array, labels: Array, measured: Array) -> None:
    """The productive rows, and the alerts that are known not to be."""
    wanted = (labels == PRODUCTIVE) | ((labels == UNPRODUCTIVE) & results["alert"])
    rows = np.flatnonzero(wanted & results["decided"])
    own, results = batch.rows[rows], results[rows]

    def text(name: str) -> pl.Series:
        values = batch.texts[name].take(rows).values() if name in batch.texts else [None] * len(rows)
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)

    columns = {
        "tenant": pl.Series(batch.tenants, dtype=pl.String).gather(own["tenant"].copy()),
        **{name: text(name) for name in ("id", "account", "currency")},
        "time": pl.Series(own["time"].copy()).cast(pl.Datetime("us", "UTC")),
        "amount": own["amount"].copy(),
        "productive": labels[rows] == PRODUCTIVE,
        "measured": measured[rows],
        **{name: results[name].copy() for name in ("alert", "score", "probability")},
        "queue": pl.Series(QUEUES, dtype=pl.String).gather(results["queue"].copy()),
    }
    pl.DataFrame(columns, nan_to_null=True).write_parquet(folder / "outcomes.parquet")
