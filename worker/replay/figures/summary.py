"""A backtest's figures: how well it ranked, what its alerts caught, and how true its probabilities were."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import xxhash

from worker.numeric import Array
from worker.ranker import precision_recall
from worker.replay.backtest import Backtest
from worker.replay.figures.capacity import capacities, needs
from worker.replay.figures.catches import Frauds, highest
from worker.replay.figures.measured import Rows, ratio
from worker.replay.figures.resampling import Estimate, estimate_average_precision, estimate_ratio, interval
from worker.replay.figures.weeks import weeks
from worker.settings import Duration, EngineSettings
from worker.tables import Dataset
from worker.wire.batch import Batch
from worker.wire.signals import members, numbers

_RECALLS = np.linspace(0.01, 1, 100)
_MOST_TENANTS = 200


class Figures(NamedTuple):
    summary: dict[str, Any]
    ours: dict[str, Estimate]
    """oddsmith's side of the scorecard, with the draws that a comparison of two runs needs."""


def backtest_figures(
    dataset: Dataset, results: Array, measured: Array, backtest: Backtest, settings: EngineSettings
) -> dict[str | None, Figures]:
    """The figures of each of the largest tenants, and under None those of all the `measured` rows."""
    batch, labels = dataset.batch, np.asarray(dataset.labels)
    every, tenants = Rows.of(batch, labels, results), list(batch.by_tenant())
    baselines = {name: settings.of(name).ranker.baseline for name in batch.tenants}
    rivals = _rivals(batch, tenants, baselines)
    # A flagged row is reviewed in any case, so neither oddsmith nor a rival spends an alert on it.
    free = results["decided"] & ~every.flagged
    needed = {
        side: needs(batch, values, free, settings)
        for side, values in {"alerts": results["ranking"], **rivals}.items()
    }

    def of(rows: Array, per_day: int | None, baseline: str | None) -> Figures:
        rows, names = rows[measured[rows]], ["amount", "baseline"] if baseline else ["amount"]
        return _figures(
            every.take(rows),
            {name: rivals[name][rows] for name in names},
            {side: needed[side][rows] for side in ("alerts", *names)},
            per_day,
        )

    largest = sorted(tenants, key=lambda tenant: -len(tenant[1]))[:_MOST_TENANTS]
    each = {name: of(rows, settings.of(name).review.per_day, baselines[name]) for name, rows in largest}
    # Scores of different models cannot be sorted together.
    named = set(baselines.values())
    common = named.pop() if len(named) == 1 else None
    overall = (
        each[largest[0][0]]
        if len(largest) == 1
        else of(np.arange(len(batch)), settings.review.per_day, common)
    )
    summary = {
        "judge": backtest.judge,
        "label_delay": str(backtest.maturity(dataset)),
        "measure_from": str(Duration(backtest.measure_from)),
        "data": _digest(batch, every.account, labels),
        **overall.summary,
        "tenants": {name: own.summary for name, own in each.items()},
    }
    return {None: Figures(summary, overall.ours)} | each


def _rivals(
    batch: Batch, tenants: list[tuple[str, Array]], baselines: dict[str, str | None]
) -> dict[str, Array]:
    """What a team could sort by without oddsmith."""
    rivals = {"amount": batch.rows["amount"]}
    if any(baselines.values()):
        rivals["baseline"] = np.full(len(batch), np.nan)
        for name, rows in tenants:
            if (signal := baselines[name]) and "signals" in batch.texts:
                rivals["baseline"][rows] = numbers(members(batch.texts["signals"], rows, (signal,)))
    return rivals


def _digest(batch: Batch, accounts: Array, labels: Array) -> str:
    """The same for two runs of the same transactions and labels, whatever other columns they use."""
    digest = xxhash.xxh3_128(batch.texts["id"].data if len(batch) else b"")
    for column in (batch.rows["time"], batch.rows["amount"], accounts, labels):
        digest.update(column.tobytes())
    return digest.hexdigest()


def _figures(rows: Rows, rivals: dict[str, Array], needed: dict[str, Array], per_day: int | None) -> Figures:
    """A figure that these rows cannot give is None. Rows with no value rank last."""
    frauds = Frauds(rows)
    rankings = {"probability": rows.probability, "score": rows.score, **rivals}
    known = {name: values for name, values in rankings.items() if not np.isnan(values).all()}
    curves = {name: precision_recall(known[name], rows.productive) for name in known if rows.productive.any()}
    areas = dict.fromkeys(rankings, Estimate(None))
    for name, (precision, recall) in curves.items():
        exact = float((precision * np.diff(recall, prepend=0)).sum())
        areas[name] = estimate_average_precision(exact, rows.account, known[name], rows.productive)

    chosen = {"alerts": rows.alert}
    chosen |= {name: highest(values, int(rows.alert.sum()), ~rows.flagged) for name, values in rivals.items()}
    if rows.flagged.any():
        chosen |= {"flags": rows.flagged, "together": rows.flagged | rows.alert}
    budget = {side: frauds.caught(own) | {"accounts": frauds.accounts(own)} for side, own in chosen.items()}
    estimates = {side: frauds.estimates(own) for side, own in chosen.items()}
    for name in rivals.keys() - known.keys():
        budget[name], estimates[name] = dict.fromkeys(budget[name]), {}
        del needed[name]
    for side in ("alerts", *rivals):
        for ours in ("probability", "score"):
            estimates[side][f"average_precision:{ours}"] = areas[ours if side == "alerts" else side]
    given = ~np.isnan(rows.probability)
    probability, outcome = rows.probability[given].astype(np.float64), rows.productive[given]
    honesty = estimate_ratio(rows.account[given], probability, outcome)
    estimates["alerts"]["predicted_over_actual"] = honesty

    summary = {
        "period": [f"{np.datetime64(int(time), 'us')}Z" for time in rows.time[[0, -1]]]
        if len(rows)
        else None,
        "rows": len(rows),
        "productive": int(rows.productive.sum()),
        "average_precision": {name: area.value for name, area in areas.items()},
        "at_budget": budget,
        "calibration": {
            "rows_with_probability": ratio(len(outcome), len(rows)),
            "productive_with_probability": ratio(outcome.sum(), rows.productive.sum()),
            "predicted_over_actual": honesty.value,
            "brier": ratio(((probability - outcome) ** 2).sum(), len(outcome)),
            "base_rate_brier": float(outcome.var()) if len(outcome) else None,
        },
        "scorecard": _scorecard(estimates),
        "capacities": capacities(frauds, needed, per_day),
        "weeks": weeks(rows),
        "curves": {
            name: {
                "recall": _RECALLS.round(2).tolist(),
                "precision": precision[np.searchsorted(recall, _RECALLS)].tolist(),
            }
            for name, (precision, recall) in curves.items()
        },
    }
    return Figures(summary, estimates["alerts"])


def _scorecard(estimates: dict[str, dict[str, Estimate]]) -> dict[str, dict[str, Any]]:
    """By figure, then by side: its value, its interval, and the interval of oddsmith's lead over it."""
    card: dict[str, dict[str, Any]] = defaultdict(dict)
    for side, own in estimates.items():
        for figure, (value, draws) in own.items():
            ours = estimates["alerts"][figure].draws
            lead = None if ours is None or draws is None else ours - draws
            card[figure][side] = {"value": value, "interval": interval(draws), "lead": interval(lead)}
    return dict(card)
