import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.metrics import average_precision_score

from worker import report
from worker.cli import main
from worker.simulator import simulate

MAPPED = ("--map", "signals.risk=risk")
NAMED = ("--set", "ranker.baseline=risk")


@pytest.fixture(scope="module")
def frame():
    """The team's score is mostly negative, and a tenth of the rows lack it."""
    stream, random = (
        simulate(transactions=4000, tenants=2, days=20, fraud_share=0.03),
        np.random.default_rng(0),
    )
    risk = random.normal(2.5 * stream["fraud"].to_numpy() - 5)
    return stream.with_columns(
        risk=pl.Series(np.where(random.random(4000) < 0.1, np.nan, risk)).fill_nan(None)
    )


@pytest.fixture
def backtest(tmp_path):
    def run(frame, *options):
        frame.write_parquet(path := tmp_path / "stream.parquet")
        command = ["replay", str(path), "--out", str(tmp_path), "--labels", "fraud", *map(str, options)]
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
        figures = json.loads((tmp_path / "summary.json").read_text())["backtest"]
        return figures, result.output, report.write(tmp_path).read_text()

    return run


def test_the_teams_score_is_measured_as_sent_and_rows_without_it_rank_last(frame, backtest):
    figures, terminal, page = backtest(frame, *MAPPED, *NAMED, "--set", "review.share=0.02")
    for own, rows in (figures, frame), (figures["tenants"]["sim-wallet"], frame.filter(tenant="sim-wallet")):
        risk = rows["risk"].fill_null(-99)
        assert own["average_precision"]["baseline"] == pytest.approx(
            average_precision_score(rows["fraud"], risk)
        )
        highest = rows.top_k(own["at_budget"]["alerts"]["rows"], by=risk)
        assert own["at_budget"]["baseline"]["precision"] == pytest.approx(highest["fraud"].mean())
    assert terminal.count("by baseline") == 1
    assert f"{figures['average_precision']['baseline']:.3f}" in terminal
    assert page.count("<th>By baseline") == page.count("<th>By amount") == 3
    assert page.count(">Baseline<") == 2
    assert '"By baseline"' in page


def test_with_no_baseline_named_only_the_amount_is_a_rival(frame, backtest):
    figures, terminal, page = backtest(frame)
    assert list(figures["at_budget"]) == ["alerts", "amount"]
    assert "by amount" in terminal
    assert "by baseline" not in (terminal + page).lower()


def test_one_tenants_baseline_is_shown_for_that_tenant_alone(frame, backtest):
    figures, terminal, page = backtest(frame, *MAPPED, "--set", "tenants.sim-wallet.ranker.baseline=risk")
    assert "baseline" not in figures["at_budget"] | figures["tenants"]["sim-cards"]["at_budget"]
    assert "by baseline" in terminal.partition("Tenant 'sim-wallet': ")[2]
    assert page.count("<th>By baseline") == 1


def test_a_baseline_that_no_row_has_gives_no_figures(frame, backtest):
    figures, _, _ = backtest(frame.with_columns(risk=pl.lit(None, pl.Float64)), *MAPPED, *NAMED)
    assert figures["average_precision"]["baseline"] is figures["at_budget"]["baseline"]["recall"] is None
    assert "baseline" not in figures["curves"]
