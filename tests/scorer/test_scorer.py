import json
from datetime import timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.harness import stream
from tests.recording.staged import oddsmith
from worker import RejectedError, Scorer
from worker.errors import OddsmithError
from worker.simulator import simulate
from worker.wire.outgoing import Decision

SETTINGS = {"forest.window": 100, "labels": {"coverage": "all", "maturity": "1d"}}


@pytest.fixture(scope="module")
def frame():
    return simulate(transactions=6000, tenants=2, days=20, fraud_share=0.03)


def reports(frame):
    return frame.filter("fraud").select(
        "tenant", "id", pl.col("time") + timedelta(hours=1), productive="fraud"
    )


def judged(frame):
    scorer = Scorer(SETTINGS)
    scorer.judge(reports(frame))
    return scorer


@pytest.fixture(scope="module")
def whole(frame):
    decisions = judged(frame).score(frame.to_dicts())
    assert decisions[-1]["probability"]
    return decisions


def test_it_gives_the_decisions_of_a_replay(frame, whole, tmp_path):
    frame.write_parquet(tmp_path / "rows.parquet")
    reports(frame).write_parquet(tmp_path / "reports.parquet")
    own = ("--set=forest.window=100", "--set=labels.coverage=all", "--set=labels.maturity=1d")
    files = (tmp_path / "rows.parquet", "--judgments", tmp_path / "reports.parquet")
    oddsmith("replay", *files, "--out", tmp_path, *own)
    assert whole == list(map(json.loads, (tmp_path / "decisions.jsonl").read_text().splitlines()))


def test_a_frame_gives_a_frame_of_the_same_decisions(frame, whole):
    decisions = judged(frame).score(frame)
    assert tuple(decisions.columns) == Decision.__struct_fields__
    assert decisions["time"].equals(frame["time"])
    assert decisions.with_columns(pl.col("time").dt.strftime("%FT%TZ")).to_dicts() == whole
    assert Scorer().score(frame.head(0)).schema == decisions.schema


@settings(max_examples=4)
@given(st.integers(0, 5900))
def test_neither_single_calls_nor_saving_and_loading_changes_a_decision(frame, whole, tmp_path_factory, cut):
    scorer, rows, path = judged(frame), frame.to_dicts(), tmp_path_factory.mktemp("saved") / "scorer"
    decisions = scorer.score(rows[:cut])
    scorer.save(path)
    scorer = Scorer.load(path)
    decisions += map(scorer.score, rows[cut : cut + 100])
    assert decisions + scorer.score(iter(rows[cut + 100 :])) == whole
    assert (path.stat().st_mode & 0o777, list(path.parent.iterdir())) == (0o600, [path])


def test_refit_learns_from_judgments_that_are_later_than_every_transaction(frame):
    scorer, past = Scorer(SETTINGS), frame.head(5000)
    scorer.score(past)
    assert {review["account"] for review in scorer.reviews} <= set(past["account"]) != set()
    scorer.judge(reports(past).with_columns(pl.col("time") + timedelta(days=90)))
    assert [bool(fit["fit"]) for fit in scorer.refit()] == [True, True]
    assert scorer.score(frame.row(5000, named=True))["probability"]


def test_a_refused_row_raises_by_name_and_the_others_are_scored():
    scorer, rows = Scorer(), stream(3)
    with pytest.raises(RejectedError, match=r"row 2 was rejected as missing: amount.*1 more") as caught:
        scorer.score([rows[0], rows[1] | {"amount": None}, rows[0], rows[2]])
    assert [each["id"] for each in caught.value.decisions] == ["t0", "t2"]
    assert scorer.score(rows[0], strict=False) is None
    assert [each["reason"] for each in scorer.rejected] == ["duplicate"]
    with pytest.raises(RejectedError, match="productive"):
        scorer.judge(rows[0])


def test_a_judgment_whose_transaction_never_comes_is_rejected_without_failing_a_later_call():
    scorer, rows = Scorer(SETTINGS), stream(400)
    scorer.judge({"tenant": "acme", "id": "stray", "time": rows[0]["time"], "productive": True})
    assert len(scorer.score(rows)) == 400
    assert [each["reason"] for each in scorer.rejected] == ["unknown_transaction"]


def test_numpy_values_decimals_and_a_mapping_are_read_and_the_mapping_is_saved(tmp_path):
    Scorer({"input.tenant": "acme", "input.fields.account": "card"}).save(tmp_path / "scorer")
    row = {"id": np.int64(1), "time": np.datetime64("2026-03-01T09:30"), "card": 7, "amount": Decimal("1.50")}
    decision = Scorer.load(tmp_path / "scorer").score(row)
    assert (decision["tenant"], decision["id"], decision["time"]) == ("acme", "1", "2026-03-01T09:30:00Z")


def test_settings_change_and_tenants_are_forgotten():
    scorer = Scorer({"forest.window": 10})
    scorer.configure({"review.share": 1})
    assert scorer.score(stream(20) + stream(5, "other"))[19]["alert"]
    scorer.forget("acme")
    assert list(scorer.status()) == ["other"]
    with pytest.raises(OddsmithError, match=r"did you mean review\.share"):
        scorer.configure({"review.shar": 1})


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: b"\x09" + data[1:]]
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, damage):
    Scorer().save(path := tmp_path / "scorer")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(OddsmithError, match="no scorer that this release can read"):
        Scorer.load(path)
