import html
import json
import os
import re
import shutil
import subprocess

import polars as pl
import pytest
from click.testing import CliRunner

from worker import report
from worker.cli import main
from worker.simulator import simulate

MARKUP = '</svg><script>document.title="run"</script><img src=x.png>$\\frac{{7*7}}$' + "w" * 120
CHARTS = [
    "Reliability",
    "The fitted map",
    "Precision and recall",
    "Scores and the alert line",
    "Alerts against the budget",
    "History of fits",
]

# The report runs no script, so a second page frames it and measures it.
PROBE = """<!doctype html><pre></pre><script>
function measure(page) {
  const all = (selector, root = page) => [...root.querySelectorAll(selector)];
  const clipped = text => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return inner.left < outer.left - 2 || inner.right > outer.right + 2
      || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
  };
  return {
    sideways: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    active: all("script, img, link, iframe, object").length,
    fetched: page.defaultView.performance.getEntriesByType("resource").length,
    brokenLinks: all("a").filter(link => !page.querySelector(link.getAttribute("href"))).length,
    clipped: all("svg text").filter(clipped).map(text => text.textContent),
    narrowest: Math.min(...all("svg").map(chart => chart.getBoundingClientRect().width)),
    tenants: Object.fromEntries(all("section:has(h2)").map(section => [
      section.querySelector("h2").textContent,
      {charts: all("figure:has(path) h3", section).map(title => title.textContent), text: section.innerText},
    ])),
  };
}
onload = () => document.querySelector("pre").textContent =
  JSON.stringify([...document.querySelectorAll("iframe")].map(frame => measure(frame.contentDocument)));
</script><iframe src="report.html" width="1280"></iframe><iframe src="report.html" width="390"></iframe>"""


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
        stream.with_columns(tenant=pl.lit(MARKUP), **names),
        stream.head(600).with_columns(tenant=pl.lit("honest"), fraud=False),
        stream.head(5).with_columns(tenant=pl.lit("new")),
    ]
    pl.concat(tenants).write_parquet(folder / "stream.parquet")
    options = "--labels fraud --label-delay 1d --judge all --set forest.window=200"
    options += " --map signals.noise=noise --set ranker.baseline=noise"
    replay(folder / "stream.parquet", folder, options)
    return folder


@pytest.fixture
def copy(replayed, tmp_path):
    return shutil.copytree(replayed, tmp_path / replayed.name)


@pytest.fixture(scope="module")
def seen(replayed, tmp_path_factory):
    """What Chromium makes of the page with no network, at a desk's width and a phone's."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium: apt-get install chromium")
    report.write(replayed, note=MARKUP[:60])
    (replayed / "probe.html").write_text(PROBE)
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--allow-file-access-from-files",
    ]
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
    ]
    command = [browser, *flags, "--dump-dom", (replayed / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]))


def test_the_page_stands_alone_and_fits_the_screen(seen):
    for view in seen:
        assert [view[name] for name in ("sideways", "fetched", "brokenLinks", "clipped")] == [0, 0, 0, []]
        assert view["narrowest"] > 250


def test_users_text_stays_text(seen):
    assert seen[0]["active"] == 0
    assert seen[0]["tenants"][MARKUP]["text"].count(MARKUP) > 20


def test_a_fitted_tenant_has_every_chart_and_its_top_alert_with_a_cause(seen, replayed):
    tenant = seen[0]["tenants"][MARKUP]
    reviews = map(json.loads, (replayed / "reviews.jsonl").read_text().splitlines())
    top = max(
        (review for review in reviews if review["alert"]),
        key=lambda review: (review["probability"] or 0, review["ranking"]),
    )
    assert tenant["charts"] == CHARTS
    assert top["id"] in tenant["text"]
    assert top["causes"][0]["text"] in tenant["text"]


def test_no_fit_means_the_reason_and_no_chart_of_one(seen):
    honest, new = seen[0]["tenants"]["honest"], seen[0]["tenants"]["new"]
    assert honest["charts"] == CHARTS[3:5]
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
    (tmp_path / "bad.csv").write_text("time,account,amount\n1,,1\n")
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
