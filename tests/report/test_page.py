import json
import re
import shutil

import polars as pl
import pytest
from click.testing import CliRunner

from tests.report.browser import VIEWS, chromium
from worker import report
from worker.cli import main
from worker.report.contents import read
from worker.report.folder import ReplayFolder
from worker.simulator import simulate

MARKUP = '</svg><script>document.title="run"</script><img src=x.png>$\\frac{{7*7}}$' + "w" * 120
CHARTS = [
    "What each daily capacity catches",
    "Week by week",
    "Precision and recall",
    "Reliability",
    "The fitted map",
    "Scores and the alert line",
    "Alerts against the budget",
    "History of fits",
]


def replay(source, out, options=""):
    result = CliRunner().invoke(main, ["replay", str(source), "--out", str(out), *options.split()])
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """A tenant with a fit and markup for every name, one that has no fraud to fit, and one still warming."""
    folder = tmp_path_factory.mktemp("replay")
    stream = simulate(transactions=5000, tenants=1, days=20, fraud_share=0.03, extras=True)
    names = {name: pl.lit(MARKUP) + pl.col(name) for name in ("id", "account", "counterparty")}
    tenants = [
        stream.with_columns(
            tenant=pl.lit(MARKUP), currency=pl.lit("<img src=x>"), flagged=pl.col("amount") > 9500, **names
        ),
        stream.head(600).with_columns(tenant=pl.lit("honest"), fraud=False),
        stream.head(5).with_columns(tenant=pl.lit("new")),
    ]
    pl.concat(tenants, how="diagonal").write_parquet(folder / "stream.parquet")
    options = "--labels fraud --label-delay 1d --judge all --set forest.window=200"
    options += " --map signals.noise=noise --set ranker.baseline=noise"
    replay(folder / "stream.parquet", folder, options)
    replay(folder / "stream.parquet", folder / "other", options + " --set review.per_day=4")
    (folder / "run.json").write_text(json.dumps({"files": [{"name": MARKUP}], "simulated": True}))
    return folder


@pytest.fixture
def copy(replayed, tmp_path):
    return shutil.copytree(replayed, tmp_path / replayed.name)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture(scope="module")
def pages(replayed):
    compared, _ = report.write_comparison(replayed, replayed / "other")
    return {"report": report.write(replayed), "comparison": compared}


@pytest.fixture(scope="module")
def seen(browser, pages):
    return browser.look(pages["report"], "desk")["sections"]


@pytest.mark.parametrize("page", ["report", "comparison"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_page_stands_alone_and_nothing_is_clipped(browser, pages, page, view):
    seen = browser.look(pages[page], view)
    assert [seen[name] for name in ("sideways", "fetched", "brokenLinks", "active")] == [0, 0, 0, 0]
    assert seen["clipped"] == []
    assert seen["narrowest"] > (200 if view == "print" else 250)


def test_text_and_charts_follow_the_dark_preference_except_on_paper(browser, pages):
    for view in VIEWS:
        seen = browser.look(pages["report"], view)
        assert (seen["paper"] < 0.2) == (view == "dark")
        assert all(abs(ink - seen["paper"]) > 0.5 for ink in seen["inks"])
    assert not re.search("(fill|stroke): #", pages["report"].read_text())


def test_three_tenants_print_on_a_few_pages(browser, pages):
    assert 1 < browser.printed_pages(pages["report"]) <= 9


def test_users_text_stays_text(seen):
    assert seen[MARKUP]["text"].count(MARKUP) > 20


def test_the_page_names_its_source_and_keeps_the_notice_that_it_is_simulated(pages):
    for page in pages.values():
        assert "w" * 120 in page.read_text().partition("</header>")[0]
        assert "Simulated: no real payment" in page.read_text()


def test_each_tenant_gets_a_verdict_first_and_figures_name_their_period(seen):
    title, overview = next(iter(seen.items()))
    assert re.fullmatch(r"The verdict on 2025-01-06 to 2025-01-\d\d", title)
    assert re.search(r"Its alerts caught [\d.]+% \([\d.]+% to [\d.]+%\) of \d+ frauds", overview["text"])
    assert overview["text"].count("No fraud is among the rows measured") == 2
    assert "besides your flags" in overview["text"]
    assert "Top alerts, by account the whole run, 2025-01-06" in seen[MARKUP]["text"]


def test_a_loss_is_said_as_plainly_as_a_win(tmp_path):
    stream = simulate(transactions=5000, tenants=1, days=10)
    stream.with_columns(fraud=pl.col("amount").rank() > 4800).write_parquet(tmp_path / "large.parquet")
    replay(tmp_path / "large.parquet", tmp_path, "--labels fraud --label-delay 30d")
    page = report.write(tmp_path).read_text()
    assert re.search("worse</b> in <bdi>[^<]*overall order by score", page)
    assert "oddsmith loses" in page.partition("Average precision of score")[2].partition("</tr>")[0]


def test_alerts_after_the_labels_stop_are_ranked_too(tmp_path):
    stream = simulate(transactions=8000, tenants=1, days=20, fraud_share=0.03)
    half = stream["time"][4000]
    stream.with_columns(fraud=pl.when(pl.col("time") < half).then("fraud")).write_parquet(
        tmp_path / "a.parquet"
    )
    options = "--labels fraud --label-delay 1h --judge all --set calibration.max_age=1d"
    replay(tmp_path / "a.parquet", tmp_path, options + " --set review.share=0.03")
    top = read(ReplayFolder.open(tmp_path)).drawn["sim-cards"].accounts
    assert any(alert["probability"] for alert in top)
    assert any(alert["time"] > half and not alert["probability"] for alert in top)


def test_accounts_have_their_outcomes_and_the_largest_frauds_missed_are_listed(replayed):
    tenant = read(ReplayFolder.open(replayed)).drawn[MARKUP]
    decisions = pl.read_ndjson(replayed / "decisions.jsonl", infer_schema_length=None).filter(tenant=MARKUP)
    rows = pl.read_parquet(replayed / "stream.parquet").join(decisions, ["tenant", "id"])
    for top in tenant.accounts:
        own = rows.filter("alert", pl.col("queue") != "flagged", account=top["account"])["fraud"]
        assert (top["alerts"], top["frauds"], top["harmless"]) == (len(own), own.sum(), (~own).sum())
    missed = rows.filter("fraud", alert=False).sort(pl.col("amount").abs(), descending=True)
    assert [fraud["amount"] for fraud in tenant.missed] == missed["amount"].head(8).to_list()


def test_judgments_give_outcomes_too_and_no_labels_is_said(tmp_path):
    stream = simulate(transactions=2000, tenants=1, days=5)
    stream.write_parquet(tmp_path / "a.parquet")
    stream.select("tenant", "id", "time", productive=False).write_parquet(tmp_path / "b.parquet")
    replay(tmp_path / "a.parquet", tmp_path / "out[1]", f"--judgments {tmp_path / 'b.parquet'}")
    page = report.write(tmp_path / "out[1]").read_text()
    assert "This run had no labels" in page
    assert "1 harmless" in page


def test_judgments_that_are_called_outcomes_are_left_alone(tmp_path):
    stream, path = simulate(transactions=1000, tenants=1, days=5), tmp_path / "outcomes.parquet"
    stream.write_parquet(tmp_path / "a.parquet")
    stream.select("tenant", "id", "time", productive=False).write_parquet(path)
    before = path.read_bytes()
    replay(tmp_path / "a.parquet", tmp_path, f"--judgments {path}")
    assert "not known" in report.write(tmp_path).read_text()
    assert path.read_bytes() == before


def test_a_folder_of_release_0_1_opens(copy):
    summary = json.loads((copy / "summary.json").read_text())
    for own in summary["backtest"], *summary["backtest"]["tenants"].values():
        for key in ("data", "period", "scorecard", "capacities", "weeks"):
            own.pop(key, None)
        own["at_budget"] = {
            side: {key: own["at_budget"][side][key] for key in ("share", "recall", "precision")}
            for side in ("alerts", "amount")
        }
    (copy / "summary.json").write_text(json.dumps(summary))
    for path in copy / "decisions.jsonl", copy / "reviews.jsonl":
        path.write_text(re.sub('"queue":[^,]*,', "", path.read_text()))
    for name in ("run.json", "outcomes.parquet", "resamples.parquet"):
        (copy / name).unlink()
    (copy / "simulated.parquet").touch()
    page = report.write(copy).read_text()
    assert all(words in page for words in ("An older release", "Simulated:", "Average precision of score"))
    assert "older release" in report.write_comparison(copy, copy / "other")[1]


def test_a_fitted_tenant_has_every_chart_and_its_top_alert_with_a_cause(seen, replayed):
    tenant = seen[MARKUP]
    reviews = map(json.loads, (replayed / "reviews.jsonl").read_text().splitlines())
    top = max(
        (review for review in reviews if review["alert"] and review["queue"] != "flagged"),
        key=lambda review: (review["probability"] or 0, review["ranking"]),
    )
    assert tenant["charts"] == CHARTS
    assert top["id"] in tenant["text"]
    assert top["causes"][0]["text"] in tenant["text"]


def test_no_fit_means_the_reason_and_no_chart_of_one(seen):
    honest, new = seen["honest"], seen["new"]
    assert honest["charts"] == CHARTS[5:7]
    assert "There is no fit yet" in honest["text"]
    assert new["charts"] == []
    assert "still warming up" in new["text"]


def test_ten_thousand_tenants_make_a_small_page_and_any_can_be_drawn(copy):
    summary = json.loads((copy / "summary.json").read_text())
    summary["tenants"] |= {f"n{n}": summary["tenants"]["new"] | {"tenant": f"n{n}"} for n in range(9997)}
    (copy / "summary.json").write_text(json.dumps(summary))
    page = report.write(copy).read_text()
    assert len(page) < 400_000
    assert "Of 10,000 tenants, 200 are listed and 12 drawn" in page
    assert CliRunner().invoke(main, ["report", str(copy), "--tenant", "n9000"]).exit_code == 0
    assert re.findall("<h2><bdi>(.*?)<", (copy / "report.html").read_text()) == ["n9000"]


def test_the_same_folder_gives_the_same_bytes(copy):
    assert (
        report.write(copy, tenants=["honest"]).read_bytes()
        == report.write(copy, tenants=["honest"]).read_bytes()
    )


@pytest.mark.parametrize("share", [0, 1])
def test_extreme_budgets_and_a_stream_of_one_moment_are_drawn(tmp_path, share):
    (tmp_path / "same.csv").write_text("time,account,amount\n" + "2026-03-01,a,1\n" * 50)
    replay(tmp_path / "same.csv", tmp_path, f"--set forest.window=8 --set review.share={share}")
    assert report.write(tmp_path).read_text().count("<svg") == 2


def test_a_replay_that_accepted_nothing_shows_its_rejections(tmp_path):
    (tmp_path / "bad.csv").write_text("time,account,amount\n2026-03-01,,1\n")
    CliRunner().invoke(main, ["replay", str(tmp_path / "bad.csv"), "--out", str(tmp_path)])
    assert "missing (1)" in report.write(tmp_path).read_text()


@pytest.mark.parametrize(
    ("damage", "arguments", "cause"),
    [
        (lambda folder: (folder / "summary.json").unlink(), [], "finished replay"),
        (lambda folder: (folder / "decisions.jsonl").write_text('{"tenant'), [], "damaged"),
        (lambda folder: (folder / "fits.jsonl").write_text("{}"), [], "damaged"),
        (lambda folder: None, ["--tenant", "nobody"], "no tenant 'nobody'"),
    ],
)
def test_a_folder_that_cannot_be_drawn_says_why(copy, damage, arguments, cause):
    damage(copy)
    result = CliRunner().invoke(main, ["report", str(copy), *arguments])
    assert result.exit_code == 1
    assert cause in result.output
