import json
import time

import numpy as np
import pytest

from tests.kafka.commands.test_commands import write_lines
from tests.kafka.traffic import START, assert_unharmed, judgments, logged, transactions
from worker.engine.core import Engine
from worker.engine.entries import Genesis, Judgments, Refit, Tick, Transactions
from worker.settings import EngineSettings
from worker.settings.input import InputSettings
from worker.wire.batch import Origin
from worker.wire.incoming import Parser

DAY = 86_400


@pytest.fixture
def site(bare):
    bare.settings |= {"ranker.enabled": "false"}
    bare.command("topics")
    return bare


def history(count=1500, tenants=("acme",), ended=60):
    """Labelled rows, twenty minutes apart, the last of them `ended` seconds ago."""
    rows, first = transactions(0, count, tenants), int(time.time()) - ended - 1200 * count
    labels = [each["productive"] for each in judgments(rows)]
    return [
        row | {"time": first + 1200 * (row["time"] - START), "fraud": label}
        for row, label in zip(rows, labels, strict=True)
    ]


def statuses(site):
    return {each["tenant"]: each for each in map(json.loads, site.command("status", "--json").splitlines())}


def test_the_first_live_decision_has_a_probability_and_then_history_is_refused(site, tmp_path):
    past = history(2000, ("acme", "bolt"))
    path = write_lines(tmp_path / "past.jsonl", past)
    assert "Every tenant has a fit" in site.command("bootstrap", path, "--labels=fraud", "--label-delay=1d")
    entries = [entry for log in logged(site).values() for _, entry in log]
    assert sum(isinstance(entry, Refit) for entry in entries) > 10
    assert all(entry.tenants for entry in entries if isinstance(entry, Tick))

    live = [row | {"time": int(time.time())} for row in transactions(2000, 2002, ("acme", "bolt"))]
    site.produce("transactions", live)
    site.start()
    decisions = {each["id"]: each for each in assert_unharmed(site, past + live)}
    assert all(0 < decisions[row["id"]]["probability"] < 1 for row in live)
    assert {review["id"] for review in site.read("reviews")} <= {row["id"] for row in live}
    assert any(decisions[row["id"]]["probability"] for row in past)

    other = write_lines(tmp_path / "more.jsonl", past + history(10, ("cora", "dune")))
    assert "has live transactions" in site.command("bootstrap", other, "--labels=fraud", code=1)
    assert statuses(site).keys() == {"acme", "bolt"}


def test_a_second_run_adds_only_what_the_first_left_out(site, tmp_path):
    past = history()
    site.command("bootstrap", write_lines(tmp_path / "a.jsonl", past[:50]), "--labels=fraud", code=1)
    assert statuses(site)["acme"]["advice"] == "Send 50 more transactions."
    whole = write_lines(tmp_path / "b.jsonl", past)
    assert "Put 1,450 transactions" in site.command("bootstrap", whole, "--labels=fraud")
    before = statuses(site)
    assert "Left out 1,500 transactions" in site.command("bootstrap", whole, "--labels=fraud")
    assert statuses(site) == before


def test_a_history_that_ended_too_long_ago_is_called_stale(site, tmp_path):
    path = write_lines(tmp_path / "past.jsonl", history(ended=40 * DAY))
    assert "raise calibration.max_age" in site.command("bootstrap", path, "--labels=fraud", code=1)
    site.command("apply", "--set=calibration.max_age=60d")
    assert "Every tenant has a fit" in site.command("bootstrap", path, "--labels=fraud")


def test_chargebacks_alone_calibrate_under_a_stated_coverage(site, tmp_path):
    past = history()
    reported = [{"tenant": "acme", "id": r["id"], "time": r["time"] + DAY} for r in past if r["fraud"]]
    reported = [row | {"productive": True} for row in [*reported, reported[0] | {"id": "stray"}]]
    files = (
        write_lines(tmp_path / "t.jsonl", past),
        "--judgments",
        write_lines(tmp_path / "j.jsonl", reported),
    )
    assert "--coverage" in site.command("bootstrap", *files, code=2)
    said = site.command("bootstrap", *files, "--coverage=all")
    assert "Left out 1 judgments" in said
    assert "Every tenant has a fit" in said


def test_a_history_shorter_than_maturity_calibrates_by_exposure(site, tmp_path):
    past, delays = history(4000), np.random.default_rng(0).lognormal(np.log(5 * DAY), 0.5, 4000).tolist()
    reports = [
        {
            "tenant": "acme",
            "id": row["id"],
            "time": row["time"] + delay,
            "productive": True,
            "source": "outcome",
        }
        for row, delay in zip(past, delays, strict=True)
        if row["fraud"] and row["time"] + delay < time.time()
    ]
    files = write_lines(tmp_path / "past.jsonl", past), write_lines(tmp_path / "reports.jsonl", reports)
    assert "Every tenant has a fit" in site.command(
        "bootstrap", files[0], "--judgments", files[1], "--coverage=all"
    )
    refits = [entry for log in logged(site).values() for _, entry in log if isinstance(entry, Refit)]
    fit = json.loads(refits[-1].fit)
    assert fit["delays"]["reports"] > 20
    assert fit["prevalence"] == pytest.approx(np.mean([row["fraud"] for row in past]), rel=0.2)


def test_more_late_labels_than_may_wait_at_once_are_all_taken(site, tmp_path):
    site.command("apply", "--set=memory.megabytes=1", "--set=calibration.max_age=90d")
    path = write_lines(tmp_path / "past.jsonl", history(ended=31 * DAY))
    assert "1,500 judgments" in site.command("bootstrap", path, "--labels=fraud", "--label-delay=30d")
    (fit,) = (json.loads(e.fit) for log in logged(site).values() for _, e in log[-1:] if isinstance(e, Refit))
    assert fit["rows"] == 1400  # all but the warm-up


def test_a_historys_ticks_do_not_release_another_tenants_waiting_judgments():
    engine, parser = (
        Engine(Genesis(bytes(32), "files", 1, EngineSettings().to_dict())),
        Parser(InputSettings()),
    )
    rows, at = transactions(0, 20, ("acme", "bolt")), time.time_ns() // 1000

    def parsed(parse, messages):
        return parse([json.dumps(each).encode() for each in messages], range(20), Origin("test"))[0]

    engine.apply(1, Transactions(parsed(parser.transactions, rows), at))
    later = [row | {"time": START + DAY} for row in judgments(rows)]
    engine.apply(2, Judgments(parsed(parser.judgments, later), at))
    for offset in (3, 4):
        engine.apply(offset, Tick("refit", at, tenants=["acme", "absent"]))
    assert {each.tenant: each.waiting for each in engine.status()} == {"acme": 0, "bolt": 10}
