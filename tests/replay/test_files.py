import json
import os
import subprocess
import sys
from datetime import timedelta

import polars as pl
import pytest
from click.testing import CliRunner

from worker.cli import main
from worker.scorer import driver
from worker.simulator import PATTERNS, simulate

BACKTEST = ("--labels", "fraud", "--label-delay", "2d", "--judge", "all")


@pytest.fixture(scope="module")
def frame():
    return simulate(transactions=12_000, tenants=2, days=20, fraud_share=0.03)


@pytest.fixture
def replay(tmp_path):
    def run(frame, *options, form="parquet"):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        path = out.with_suffix(f".{form}")
        getattr(frame, f"write_{form.replace('jsonl', 'ndjson')}")(path)
        result = CliRunner().invoke(main, ["replay", str(path), "--out", str(out), *map(str, options)])
        assert result.exit_code == 0, result.output
        return out

    return run


def lines(out, kind="decisions"):
    return (out / f"{kind}.jsonl").read_bytes().splitlines()


def summary(out):
    return json.loads((out / "summary.json").read_text())


def test_each_format_and_each_run_gives_the_same_bytes(frame, replay):
    first, *others = (replay(frame, *BACKTEST, form=form) for form in ("parquet", "csv", "jsonl"))
    assert len(lines(first)) == len(frame)
    assert json.loads(lines(first)[-1])["probability"]
    for name in ("decisions.jsonl", "reviews.jsonl", "fits.jsonl", "summary.json"):
        assert all((other / name).read_bytes() == (first / name).read_bytes() for other in others)


@pytest.mark.parametrize("judge", ["all", "selected", "both"])
def test_neither_blocks_nor_other_tenants_change_a_tenants_decisions(frame, replay, monkeypatch, judge):
    options = ("--labels", "fraud", "--label-delay", "1h", "--judge", judge, "--set", "review.share=0.05")
    alone = lines(replay(frame.filter(tenant="sim-cards"), *options))
    monkeypatch.setattr(driver, "_BLOCK", 777)
    assert [line for line in lines(replay(frame, *options)) if b"sim-cards" in line] == alone
    assert json.loads(alone[-1])["probability"]


def test_no_label_affects_a_decision_made_before_it_arrived(frame, replay):
    turn = frame["time"][6000]
    flipped = frame.with_columns(fraud=pl.col("fraud") ^ (pl.col("time") >= turn))
    true, false = (lines(replay(each, *BACKTEST)) for each in (frame, flipped))
    before = (frame["time"] < turn + timedelta(days=2)).sum()
    assert true[:before] == false[:before]
    assert true[before : before + 1000] != false[before : before + 1000]


def test_a_file_of_judgments_teaches_as_the_same_labels_do_and_strays_are_rejected(frame, replay, tmp_path):
    judged = frame.select("tenant", "id", productive="fraud", time=pl.col("time") + timedelta(days=2))
    pl.concat([judged, judged.head(1).with_columns(id=pl.lit("stray"))]).write_csv(
        path := tmp_path / "judgments.csv"
    )
    out = replay(frame, "--judgments", path, "--set", "labels.coverage=all", "--set", "labels.maturity=2d")
    assert lines(out) == lines(replay(frame, *BACKTEST))
    assert summary(out)["rejections"] == {"unknown_transaction": 1}


def test_the_figures_are_those_of_the_published_decisions(frame, replay):
    from sklearn.metrics import average_precision_score

    out = replay(frame, *BACKTEST, "--measure-from", "10d")
    decisions = pl.read_ndjson(out / "decisions.jsonl", infer_schema_length=None).select(
        "id", "probability", "alert"
    )
    rows = frame.join(decisions, on="id").filter(pl.col("time").dt.day() >= 16)
    figures = summary(out)["backtest"]
    assert figures["rows"] == len(rows)
    for name in ("probability", "amount"):
        assert figures["average_precision"][name] == pytest.approx(
            average_precision_score(rows["fraud"], rows[name])
        )
    assert figures["at_budget"]["alerts"]["recall"] == pytest.approx(rows.filter("fraud")["alert"].mean())
    assert figures["calibration"]["predicted_over_actual"] == pytest.approx(
        rows["probability"].sum() / rows["fraud"].sum()
    )


def test_labels_come_at_their_own_times_and_immature_rows_are_left_out(frame, replay):
    timed = frame.with_columns(reported=pl.when("fraud").then(pl.col("time") + timedelta(days=2)))
    out = replay(timed, "--labels", "fraud", "--label-time", "reported", "--judge", "all")
    assert lines(out) == lines(replay(frame, *BACKTEST))
    assert (
        summary(out)["backtest"]["rows"] == (frame["time"] <= frame["time"].max() - timedelta(days=2)).sum()
    )


def test_under_both_reviews_come_at_their_own_delay_and_every_fraud_is_reported(frame, replay):
    cards = frame.filter(tenant="sim-cards")
    options = ("--labels", "fraud", "--judge", "both", "--label-delay", "5d", "--set", "review.share=0.05")
    quick, slow = (replay(cards, *options, "--review-delay", delay) for delay in ("1h", "4d"))
    nulls = [sum(json.loads(line)["probability"] is None for line in lines(out)) for out in (quick, slow)]
    assert nulls[1] - nulls[0] > len(cards) * 3 / 20
    assert summary(quick)["settings"]["labels"]["coverage"] == "requested"
    assert summary(quick)["tenants"]["sim-cards"]["found"] == 1


@pytest.mark.parametrize("rows", [0, 1, 700])
def test_what_a_short_file_cannot_show_is_null(frame, replay, rows):
    figures = summary(replay(frame.head(rows).with_columns(fraud=False), *BACKTEST))["backtest"]
    assert figures["average_precision"]["probability"] is figures["at_budget"]["alerts"]["recall"] is None


def test_the_bytes_do_not_depend_on_the_cpu(frame, replay, tmp_path):
    out = replay(frame)
    command = [
        sys.executable,
        "-c",
        "from worker.cli import main; main()",
        "replay",
        out.with_suffix(".parquet"),
    ]
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4",
    }
    subprocess.run(
        [*command, "--out", tmp_path / "plain"], env=os.environ | plain, check=True, capture_output=True
    )
    assert lines(tmp_path / "plain") == lines(out)


def test_the_demo_says_it_is_simulated_and_gives_each_patterns_recall(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--out", str(tmp_path), "--transactions", "20000"])
    assert all(word in result.output for word in ("simulated", *PATTERNS)), result.output
    assert "<svg" in (tmp_path / "report.html").read_text()
