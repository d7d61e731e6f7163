"""A replay's folder: its tables, what it says that it read, and explaining from it."""

import csv
import json
import shutil
from datetime import timedelta

import polars as pl
import pytest

from tests.engine.harness import stream
from tests.recording.staged import oddsmith, staged
from tests.replay.test_recording_replay import envelope, read
from worker.scorer import driver
from worker.simulator import simulate

BACKTEST = ("--labels=fraud", "--label-delay=1d", "--judge=all", "--measure-from=2d")
FORMULAS = ["=1+1", "+1", "-x", "@a", "\tb", "\rc"]


@pytest.fixture(scope="module")
def frame():
    return simulate(transactions=4000, tenants=2, days=10, fraud_share=0.04)


@pytest.fixture(autouse=True)
def payments(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.write_csv("payments.csv")


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_parquet_has_each_decision_beside_its_own_row_in_real_types(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "_BLOCK", 700)
    row = pl.int_range(pl.len())
    frame = frame.with_columns(
        fraud=pl.when(row % 7 > 0).then("fraud"),
        score=-row,
        rate=pl.when(row < 3000).then(pl.lit("1")).otherwise(pl.lit("0.5")),
        code=pl.when(row < 3000).then(pl.lit("7")).otherwise(pl.lit("007")),
        even=row % 2 == 0,
    )
    pl.concat([frame, frame.head(5)]).write_csv("payments.csv")
    out, carry = tmp_path / "out[1]", "--set=input.carry=score,rate,code,even"
    oddsmith("replay", "payments.csv", "--out", out, "--format=parquet", carry, *BACKTEST)
    decisions, reviews, rejected = (
        pl.read_parquet(out / f"{kind}.parquet", glob=False) for kind in ("decisions", "reviews", "rejected")
    )
    assert decisions["score"].to_list() == [each["score"] for each in read(out, "decisions")]
    assert reviews["causes"].to_list() == [each["causes"] for each in read(out, "reviews")]
    assert rejected.to_dicts() == read(out, "rejected") != []
    for table in decisions, reviews:
        own = table.select("tenant", "id").join(frame, on=["tenant", "id"], maintain_order="left")
        for name in "time", "account", "amount", "currency":
            assert table[name].to_list() == own[name].to_list()
        assert table["label"].to_list() == own["fraud"].to_list()
        for name, kind in (
            ("score", pl.Int64),
            ("rate", pl.Float64),
            ("code", pl.String),
            ("even", pl.Boolean),
        ):
            assert table[f"carry.{name}"].equals(own[name].cast(kind), check_dtypes=True)


def test_text_in_a_csv_is_no_formula_and_numbers_stay_numbers(frame, tmp_path):
    text = pl.Series(FORMULAS * 700)[: len(frame)]
    frame.with_columns(text.alias("=note"), account=text, change=-1.5).write_parquet("odd.parquet")
    oddsmith("replay", "odd.parquet", "--out=out", "--format=csv", "--set=input.carry==note,change")
    with (tmp_path / "out/decisions.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for name in "account", "carry.=note":
        assert {row[name] for row in rows} == {f"'{each}" for each in FORMULAS}
    assert {row["carry.change"] for row in rows} == {"-1.5"}
    assert all(row["causes"].endswith("%)") for row in rows if row["alert"] == "true")


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_with_no_rows_gives_empty_tables(frame, form):
    frame.head(0).write_csv("payments.csv")
    oddsmith("replay", "payments.csv", "--out=out", "--format", form)
    assert getattr(pl, f"read_{form}")(f"out/reviews.{form}").select("id", "account").is_empty()


def test_a_second_replay_deletes_what_is_stale_and_nothing_of_the_users(tmp_path):
    out = tmp_path / "out"
    oddsmith("replay", "payments.csv", "--out=out")
    plain = names(out)
    oddsmith("replay", "payments.csv", "--out=out", "--format=csv")
    own = {"notes.html", "reviews.csv", "decisions.parquet"}
    for name in *own, "report.html", "report-acme.html", "comparison.html", "outcomes.parquet":
        (out / name).write_text("edited")
    oddsmith("replay", "payments.csv", "--out=out")
    assert names(out) == plain | own


def test_an_input_in_the_folder_is_neither_deleted_nor_written_over(tmp_path):
    oddsmith("replay", "payments.csv", "--out=out", "--format=csv")
    before = (tmp_path / "out/decisions.csv").read_bytes()
    assert "write over its input" in oddsmith(
        "replay", "out/decisions.csv", "--out=out", "--format=csv", code=1
    )
    oddsmith("replay", "out/decisions.csv", "--out=out")
    assert (tmp_path / "out/decisions.csv").read_bytes() == before


def test_the_run_names_its_files_and_no_login_and_the_summary_no_path(tmp_path):
    login = ("protocol=SASL_SSL", "username=someone", "password=hunter2")
    oddsmith("replay", "payments.csv", "--out=out", *(f"--set=kafka.{each}" for each in login))
    run = json.loads(text := (tmp_path / "out/run.json").read_text())
    assert (run["files"][0]["name"], run["recording"], run["simulated"]) == ("payments.csv", None, False)
    assert "hunter2" not in text
    assert "payments" not in (tmp_path / "out/summary.json").read_text()


def test_explain_repeats_a_backtest_with_its_mapping_and_notices_an_edit(frame, tmp_path):
    frame.rename({"account": "card"}).write_csv("payments.csv")
    oddsmith("replay", "payments.csv", "--out=out", "--map=account=card", "--set=forest.trees=9", *BACKTEST)
    decision = [each for each in read(tmp_path / "out", "decisions") if each["fit"] and not each["alert"]][-1]
    asked = ("explain", "out", decision["tenant"], decision["id"])
    explained = json.loads(oddsmith(*asked, "--json"))
    assert (explained["published"], explained["decision"]) == (True, decision)
    assert "The folder has this decision" in (said := oddsmith(*asked))
    assert explained["standing"]["text"] in said
    path = tmp_path / "out/decisions.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"alert":false', b'"alert":true'))
    assert all(words in oddsmith(*asked) for words in ("does NOT have", "Decision in the folder"))


def test_explain_finds_files_that_moved_with_the_folder_and_says_what_is_amiss(frame, tmp_path):
    (old := tmp_path / "old").mkdir()
    frame.with_columns(amount=pl.when(pl.col("id") != "t70").then("amount")).write_csv(old / "day.csv")
    oddsmith("replay", old / "day.csv", "--out", old / "out")
    new, last, bad = old.rename("new"), frame.row(-1, named=True), frame.filter(id="t70").row(0, named=True)
    asked = ("explain", new / "out", last["tenant"], last["id"])
    assert "byte for byte" in oddsmith(*asked)
    shutil.copy("payments.csv", new / "day.csv")
    assert "has changed" in oddsmith(*asked, code=1)
    (new / "day.csv").unlink()
    assert "day.csv, which is not at" in oddsmith(*asked, code=1)
    assert "was rejected as missing" in oddsmith(*asked[:2], bad["tenant"], "t70", code=1)
    assert oddsmith(*asked[:2], "nobody", "t7", code=1).strip().endswith("tenant 'nobody'")
    (new / "out/run.json").unlink()
    assert "Run `oddsmith replay` again" in oddsmith(*asked, code=1)


def test_a_dump_has_tables_and_can_be_explained(tmp_path):
    sent = [each | {"carry": {"id": [1], "n": 2**70}} for each in stream(30)]
    lines = (envelope("eu.transactions", offset, each) for offset, each in enumerate(sent))
    (tmp_path / "dump.json").write_bytes(b"\n".join(lines))
    oddsmith("replay", "dump.json", "--out=out", "--format=parquet", "--set=topics.prefix=eu.")
    last = pl.read_parquet("out/decisions.parquet").row(-1, named=True)
    assert (last["carry.id"], last["carry.n"]) == ("[1]", str(2**70))
    assert "byte for byte" in oddsmith("explain", "out", last["tenant"], last["id"])


@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("changes", [[], ["--set=forest.trees=7", "--set=tenants.bolt.review.share=0.1"]])
def test_a_recordings_replay_has_tables_and_can_be_explained(tmp_path, start, changes):
    oddsmith(
        "replay", staged().record(tmp_path / "audit", start=start), "--out=out", "--format=csv", *changes
    )
    reviews = read(tmp_path / "out", "reviews")
    assert pl.read_csv("out/reviews.csv")["amount"].to_list() == [each["amount"] for each in reviews]
    assert "byte for byte" in oddsmith("explain", "out", reviews[-1]["tenant"], reviews[-1]["id"])
    assert json.loads(text := (tmp_path / "out/run.json").read_text())["recording"] == "audit"
    assert "s" * 32 not in text


def test_the_demo_is_marked_as_simulated_and_can_be_explained(tmp_path):
    oddsmith("demo", "--out=out", "--transactions=3000")
    assert json.loads((tmp_path / "out/run.json").read_text())["simulated"]
    last = read(tmp_path / "out", "decisions")[-1]
    assert "byte for byte" in oddsmith("explain", "out", last["tenant"], last["id"])


def test_reviews_answered_late_give_a_last_fit_and_advice_that_works(tmp_path):
    frame, out = simulate(transactions=8000, tenants=1, days=16, fraud_share=0.03), tmp_path / "out"
    frame.head(6000).write_csv("payments.csv")
    today = frame["time"][5999] + timedelta(days=200)
    frame.tail(2000).with_columns(pl.col("time") + timedelta(days=201)).write_csv("later.csv")

    def replay(*more):
        return oddsmith("replay", "payments.csv", "--out=out", "--set=review.share=0.05", *more)

    def answered(time, *more):
        asked.select("tenant", "id", productive="fraud", time=time).write_csv("answers.csv")
        return replay("--judgments=answers.csv", *more)

    replay()
    first, asked = (
        read(out, "decisions"),
        frame.filter(pl.col("id").is_in([r["id"] for r in read(out, "reviews")])),
    )
    said = answered(today)
    assert all(
        words in said for words in ("cannot inform these decisions", "came too late", "For probabilities")
    )
    (fit,), (status,) = read(out, "fits"), json.loads((out / "summary.json").read_text())["tenants"].values()
    assert (status["fit"], status["reason"], fit["refused"]) == (fit["fit"], None, None)
    assert read(out, "decisions") == first

    assert "For probabilities" not in answered(today, "later.csv")
    assert read(out, "decisions")[:6000] == first
    assert not {each["reason"] for each in read(out, "decisions")[6600:]} & {"no_fit", "stale"}

    assert "For probabilities" not in answered(pl.col("time") + timedelta(days=1))
    assert sum(each["probability"] is not None for each in read(out, "decisions")) > 2000

    asked = asked.head(10)
    assert "Answer more reviews" in answered(today)


def test_a_backtest_gets_no_last_refit(tmp_path):
    said = oddsmith("replay", "payments.csv", "--out=out", "--labels=fraud", "--label-delay=20d")
    assert "--label-delay shorter than the file" in said
    assert read(tmp_path / "out", "fits") == []
