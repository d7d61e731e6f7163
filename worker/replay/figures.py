"""A backtest's figures: how well it ranked, what its alerts caught, and how true its probabilities were."""

from typing import Any

import numpy as np

from worker.numeric import Array
from worker.ranker import average_precision, precision_recall
from worker.replay.backtest import Backtest
from worker.settings import Duration, EngineSettings
from worker.tables import Dataset
from worker.wire.batch import PRODUCTIVE, UNPRODUCTIVE, Batch
from worker.wire.signals import members, numbers

RESULT = np.dtype(
    [
        ("score", "f4"),
        ("ranking", "f4"),
        ("probability", "f4"),
        ("alert", "?"),
        ("sampled", "?"),
        ("decided", "?"),
    ]
)

_RECALLS = np.linspace(0.01, 1, 100)
_MOST_TENANTS = 200


def backtest_figures(
    dataset: Dataset, results: Array, backtest: Backtest, settings: EngineSettings
) -> dict[str, Any]:
    """The figures of all rows, and under `tenants` those of each of the largest tenants."""
    batch, labels = dataset.batch, np.asarray(dataset.labels)
    measured = backtest.measured(dataset) & results["decided"] & np.isin(labels, (PRODUCTIVE, UNPRODUCTIVE))

    def of(rows: Array, share: float, baseline: str | None) -> dict[str, Any]:
        rows = rows[measured[rows]]
        return figures(results.take(rows), labels[rows] == PRODUCTIVE, _rivals(batch, rows, baseline), share)

    largest = sorted(batch.by_tenant(), key=lambda tenant: -len(tenant[1]))[:_MOST_TENANTS]
    baselines = {name: settings.of(name).ranker.baseline for name in batch.tenants}
    tenants = {name: of(rows, settings.of(name).review.share, baselines[name]) for name, rows in largest}
    # Scores of different models cannot be sorted together.
    named = set(baselines.values())
    common = named.pop() if len(named) == 1 else None
    overall = (
        tenants[largest[0][0]]
        if len(largest) == 1
        else of(np.arange(len(batch)), settings.review.share, common)
    )
    return {
        "judge": backtest.judge,
        "label_delay": str(backtest.maturity(dataset)),
        "measure_from": str(Duration(backtest.measure_from)),
        **overall,
        "tenants": tenants,
    }


def _rivals(batch: Batch, rows: Array, baseline: str | None) -> dict[str, Array]:
    """What a team could sort by without oddsmith."""
    rivals = {"amount": batch.rows["amount"][rows]}
    if baseline:
        sent = batch.texts.get("signals")
        rivals["baseline"] = (
            np.full(len(rows), np.nan) if sent is None else numbers(members(sent, rows, (baseline,)))
        )
    return rivals


def figures(results: Array, productive: Array, rivals: dict[str, Array], share: float) -> dict[str, Any]:
    """A figure that these rows cannot give is None. Rows with no value rank last."""
    rankings = {"probability": results["probability"], "score": results["score"], **rivals}
    known = {
        name: values for name, values in rankings.items() if productive.any() and not np.isnan(values).all()
    }
    curves = {name: precision_recall(values, productive) for name, values in known.items()}
    return {
        "rows": len(results),
        "productive": int(productive.sum()),
        "average_precision": {
            name: average_precision(known[name], productive) if name in known else None for name in rankings
        },
        "at_budget": {
            "alerts": _caught(results["alert"], productive),
            **{name: _at_budget(values, productive, share) for name, values in rivals.items()},
        },
        "calibration": _calibration(results["probability"].astype(np.float64), productive),
        "curves": {
            name: {
                "recall": _RECALLS.round(2).tolist(),
                "precision": precision[np.searchsorted(recall, _RECALLS)].tolist(),
            }
            for name, (precision, recall) in curves.items()
        },
    }


def _at_budget(values: Array, productive: Array, share: float) -> dict[str, float | None]:
    highest = np.zeros(len(values), bool)
    if budget := round(share * len(values)):
        highest[np.argpartition(-values, budget - 1)[:budget]] = True
    caught = _caught(highest, productive)
    return dict.fromkeys(caught) if np.isnan(values).all() else caught


def _caught(flagged: Array, productive: Array) -> dict[str, float | None]:
    return {
        "share": _mean(flagged),
        "recall": _mean(flagged[productive]),
        "precision": _mean(productive[flagged]),
    }


def _calibration(probability: Array, productive: Array) -> dict[str, float | None]:
    given = ~np.isnan(probability)
    probability, outcome = probability[given], productive[given]
    return {
        "rows_with_probability": _mean(given),
        "productive_with_probability": _mean(given[productive]),
        "predicted_over_actual": float(probability.sum() / outcome.sum()) if outcome.any() else None,
        "brier": _mean((probability - outcome) ** 2),
        "base_rate_brier": float(outcome.var()) if len(outcome) else None,
    }


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
