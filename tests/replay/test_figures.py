import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from tests.recording.staged import oddsmith
from worker.replay.figures.resampling import estimate_average_precision, estimate_ratio, interval
from worker.simulator import simulate

OWN = pl.col("alert") & ~pl.col("flagged")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The figures, and every row with its decision."""
    out = tmp_path_factory.mktemp("figures")
    stream = simulate(transactions=8000, tenants=2, days=20, fraud_share=0.03)
    stream = stream.with_columns(flagged=pl.int_range(pl.len()) % 40 == 0)
    stream.write_parquet(path := out / "stream.parquet")
    oddsmith("replay", path, "--out", out, "--labels", "fraud", "--label-delay", "1d", "--judge", "all")
    decisions = pl.read_ndjson(out / "decisions.jsonl", infer_schema_length=None).drop("time")
    rows = stream.join(decisions, ["tenant", "id"], maintain_order="left")
    return json.loads((out / "summary.json").read_text())["backtest"], rows


@pytest.mark.parametrize(
    ("side", "chosen"), [("alerts", OWN), ("flags", pl.col("flagged")), ("together", pl.col("alert"))]
)
def test_money_and_accounts_are_counted_for_alerts_and_flags_apart(run, side, chosen):
    figures, rows = run[0]["at_budget"][side], run[1].with_columns(chosen=chosen)
    frauds = rows.filter("fraud")
    assert figures["rows"] == rows["chosen"].sum()
    assert figures["money"].keys() == set(frauds["currency"])
    for currency, money in figures["money"].items():
        for name, hit in ("caught", True), ("missed", False):
            amounts = frauds.filter(currency=currency, chosen=hit)["amount"]
            assert money[name] == pytest.approx(amounts.abs().sum())
    wait = pl.col("time").filter("chosen").min() - pl.col("time").min()
    waits = frauds.group_by("tenant", "account").agg(wait)["time"].dt.total_microseconds() / 1e6
    accounts = figures["accounts"]
    assert (accounts["caught"], accounts["missed"]) == (waits.count(), waits.null_count())
    assert accounts["median_seconds"] == pytest.approx(waits.median())
    assert accounts["p90_seconds"] == pytest.approx(waits.quantile(0.9, "linear"))


def test_a_rival_gets_the_alerts_really_raised_and_spends_none_on_flagged_rows(run):
    figures, rows = run
    largest = rows.filter(flagged=False).top_k(len(rows.filter(OWN)), by="amount")
    assert figures["at_budget"]["amount"]["rows"] == len(largest)
    assert figures["at_budget"]["amount"]["precision"] == pytest.approx(largest["fraud"].mean())


def test_a_capacity_takes_the_best_of_each_tenants_day_less_the_samples_part(run):
    figures, rows = run
    place = pl.col("ranking").rank("ordinal", descending=True).over("tenant", pl.col("time").dt.date())
    assert [each["per_day"] for each in figures["capacities"]][:4] == [2, 5, 10, 20]
    for each in figures["capacities"]:
        best = rows.filter(flagged=False).filter(place <= each["per_day"] * 2 // 3)
        assert each["alerts"]["rows"] == len(best)
        assert each["alerts"]["recall"] == pytest.approx(best["fraud"].sum() / rows["fraud"].sum())


def test_weeks_begin_on_monday(run):
    figures, rows = run
    weeks = rows.group_by(pl.col("time").dt.truncate("1w").dt.date(), maintain_order=True).agg(
        pl.len(), pl.sum("fraud"), (OWN & pl.col("fraud")).sum()
    )
    assert weeks["time"].diff().max() == timedelta(days=7)
    assert [
        (week["monday"], week["rows"], week["productive"], week["caught"]) for week in figures["weeks"]
    ] == [(str(monday), *counts) for monday, *counts in weeks.rows()]


def test_intervals_hold_the_truth_when_an_accounts_frauds_come_together():
    random, held = np.random.default_rng(0), 0
    for _ in range(200):
        accounts = np.repeat(random.integers(2**63, size=150, dtype=np.uint64), 8)
        caught = np.repeat(random.random(150) < 0.4, 8)
        low, high = interval(estimate_ratio(accounts, caught, np.ones(1200)).draws)
        held += low < 0.4 < high
    assert 180 <= held <= 198


def test_the_interval_of_average_precision_is_as_wide_as_its_spread():
    random, values, widths = np.random.default_rng(0), [], []
    for _ in range(60):
        productive = random.random(4000) < 0.05
        ranking, accounts = (
            random.normal(2.0 * productive),
            random.integers(2**63, size=4000, dtype=np.uint64),
        )
        values.append(average_precision_score(productive, ranking))
        widths.append(estimate_average_precision(values[-1], accounts, ranking, productive).draws.std())
    assert np.mean(widths) == pytest.approx(np.std(values), rel=0.25)


def test_few_accounts_or_no_catch_give_no_interval():
    accounts = np.arange(100, dtype=np.uint64)
    assert estimate_ratio(accounts % 3, accounts < 50, np.ones(100)) == (0.5, None)
    assert interval(estimate_ratio(accounts, np.zeros(100), np.ones(100)).draws) is None
