import shutil

import polars as pl
import pytest
from click.testing import CliRunner

from tests.recording.staged import oddsmith
from worker.cli import main
from worker.report.comparison import compare
from worker.report.folder import ReplayFolder
from worker.simulator import simulate

LABELS = ("--labels", "fraud", "--label-delay", "30d")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    stream = simulate(transactions=6000, tenants=1, days=10, fraud_share=0.04)
    stream.write_parquet(folder / "all.parquet")
    stream.head(3000).write_parquet(folder / "half.parquet")
    for name, source, options in (
        ("a", "all", LABELS),
        ("wide", "all", (*LABELS, "--set", "review.share=0.1")),
        ("later", "all", (*LABELS, "--measure-from", "5d")),
        ("plain", "all", ()),
        ("half", "half", LABELS),
    ):
        oddsmith("replay", folder / f"{source}.parquet", "--out", folder / name, *options)
    return folder


def compared(runs, first, second):
    return compare(ReplayFolder.open(runs / first), ReplayFolder.open(runs / second), [])


def test_settings_figures_and_the_frauds_that_only_one_caught(runs):
    comparison = compared(runs, "a", "wide")
    assert (comparison.caveat, comparison.settings) == (None, {"review.share": (0.01, 0.1)})
    a, b = comparison.figures[None]["recall"].sides.values()
    assert 0 < a.lead[0] < b.value - a.value < a.lead[1]
    frauds = set(pl.read_parquet(runs / "all.parquet").filter("fraud")["id"])
    first, second = (
        frauds
        & set(pl.read_ndjson(runs / name / "reviews.jsonl", infer_schema_length=None).filter("alert")["id"])
        for name in ("a", "wide")
    )
    assert [only.frauds for only in comparison.only] == [len(first - second), len(second - first)]
    assert {fraud["id"] for fraud in comparison.only[1].largest} <= second - first


def test_a_figure_that_both_runs_share_differs_by_exactly_nothing(runs):
    a, _ = compared(runs, "a", "wide").figures[None]["average_precision:score"].sides.values()
    assert a.interval[0] < a.interval[1]
    assert a.lead == [0, 0]


@pytest.mark.parametrize(
    ("other", "cause"),
    [("later", "different periods"), ("plain", "plain has no labels"), ("half", "different transactions")],
)
def test_runs_that_cannot_be_paired_say_why(runs, other, cause):
    for first, second in ("a", other), (other, "a"):
        result = CliRunner().invoke(main, ["report", str(runs / first), str(runs / second)])
        assert (result.exit_code, result.stdout.strip()) == (0, str(runs / second / "comparison.html"))
        page = (runs / second / "comparison.html").read_text()
        assert cause in result.stderr
        assert cause in page
        assert "B less A" not in page


@pytest.mark.parametrize("again", ["a", "wide"])
def test_replaying_into_either_folder_removes_the_page(runs, tmp_path, again):
    oddsmith("report", *(shutil.copytree(runs / name, tmp_path / name) for name in ("a", "wide")))
    assert (tmp_path / "wide/comparison.html").exists()
    oddsmith("replay", runs / "half.parquet", "--out", tmp_path / again)
    assert not (tmp_path / "wide/comparison.html").exists()


def test_a_tenant_that_the_runs_lack_is_refused(runs):
    result = CliRunner().invoke(main, ["report", str(runs / "a"), str(runs / "wide"), "--tenant", "nobody"])
    assert result.exit_code == 1
    assert "tenant 'nobody'" in result.output
