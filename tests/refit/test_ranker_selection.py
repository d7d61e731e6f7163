from dataclasses import replace

import numpy as np
import pytest

from tests.engine.harness import Harness, judgment, stream
from worker.numeric.bfloat import unpack
from worker.ranker import Ranker, average_precision
from worker.refit.evidence import freeze
from worker.refit.ranker_selection import select_ranker, untaught
from worker.refit.weighting import weigh

SETTINGS = ("labels.coverage=all", "features.signals=risk", "review.share=0.03")


def by_signal(rows, first=0):
    """Fraud that shows only in an unremarkable value of a signal, which some transactions lack."""
    risks = np.random.default_rng(first).random(rows).tolist()
    return [
        row | ({"signals": {"risk": risk}} if i % 5 else {}) | {"fraud": bool(i % 5) and 0.5 < risk < 0.55}
        for i, (row, risk) in enumerate(zip(stream(rows, first=first), risks, strict=True))
    ]


@pytest.fixture
def taught():
    harness = Harness(*SETTINGS)
    harness.live(by_signal(5000))
    return harness


def test_a_ranker_that_beats_the_forest_is_promoted_and_calibrated_on_rows_it_never_saw(taught):
    rows, fit = by_signal(2000, 5000), taught.fits[-1]
    decisions = taught.send(rows)
    fraud = [row["fraud"] for row in rows]
    probability, score = ([each[name] for each in decisions] for name in ("probability", "score"))
    assert average_precision(probability, fraud) > 0.9 > 0.2 > average_precision(score, fraud)
    assert fit["ranker"] == Ranker.loads(taught.tenant.fits.trees).digest
    assert 0.15 < fit["rows"] / 5000 < 0.5
    assert sum(probability) == pytest.approx(sum(fraud), rel=0.15)


def test_the_score_is_the_forests_with_or_without_a_ranker(taught):
    plain = Harness(*SETTINGS, "ranker.enabled=false")
    decisions = plain.live(by_signal(5000))
    assert [each["score"] for each in decisions] == [each["score"] for each in taught.decisions]
    assert all(each["ranking"] == each["score"] for each in decisions)


def test_an_alert_names_its_causes_from_the_model_that_raised_it(taught):
    rows = by_signal(2000, 5000)
    rows[1001] |= {"amount": 50_000, "signals": {"risk": 0.1}}
    decisions = taught.send(rows)
    assert all(bool(each["causes"]) == each["alert"] for each in decisions)
    strange = decisions[1001]["causes"][0]
    assert (strange["feature"][:11], strange["baseline"]) == ("amount_over", 1)
    assert f"{strange['observed']:,.0f} times" in strange["text"]
    caught = [
        (row, each["causes"])
        for row, each in zip(rows, decisions, strict=True)
        if row["fraud"] and each["alert"]
    ]
    assert len(caught) > 30
    for row, causes in caught:
        assert causes[0]["feature"].startswith("signals.risk")
        assert sum(cause["share"] for cause in causes) <= 1
        assert all(
            c["observed"] == pytest.approx(row["signals"]["risk"], 1e-5)
            for c in causes
            if c["feature"] == "signals.risk"
        )


def test_a_ranker_follows_fraud_that_changes_its_ways(taught):
    rows = [row | {"signals": {"risk": 0.1}} for row in stream(5000, first=5000)]
    decisions, fraud = taught.live(rows, 250)[-2000:], [row["fraud"] for row in rows[-2000:]]
    probability, score = ([each[name] for each in decisions] for name in ("probability", "score"))
    assert average_precision(probability, fraud) > 0.9 * average_precision(score, fraud)


def test_no_row_both_trains_a_ranker_and_calibrates_it(taught, monkeypatch):
    trained, train = [], Ranker.train
    monkeypatch.setattr(Ranker, "train", lambda *given: trained.append(given[0]) or train(*given))
    evidence = replace(freeze(taught.tenant, 0), ranker=None, contested=0)
    selection = select_ranker(evidence, cohort := weigh(evidence))
    calibrating = unpack(evidence.features[untaught(evidence, cohort, selection.unseen).rows])
    assert len(calibrating) > 500
    assert not set(map(bytes, calibrating)) & set(map(bytes, trained[0]))


def test_a_ranker_is_dropped_when_it_stops_beating_the_forest(taught):
    evidence = freeze(taught.tenant, 0)
    cohort, settled = weigh(evidence), replace(evidence, contested=evidence.clock)
    backwards = Ranker.train(unpack(evidence.features[cohort.rows]), ~cohort.productive)
    assert select_ranker(settled, cohort).ranker is evidence.ranker is not None
    assert select_ranker(replace(settled, ranker=backwards), cohort).ranker is None


def test_a_small_tenant_gets_a_ranker_from_one_batch_of_labels():
    harness = Harness(*SETTINGS)
    harness.live(by_signal(3000), 3000)
    assert harness.fits[-1]["ranker"]


def test_reports_that_nobody_asked_for_teach_the_ranker_under_the_default_coverage():
    harness, rows = Harness("features.signals=risk", "review.sample=0.02"), by_signal(9000)
    for start in range(0, len(rows), 1000):
        part = rows[start : start + 1000]
        decided = zip(part, decisions := harness.send(part), strict=True)
        harness.judge([judgment(row) for row, each in decided if each["alert"] or each["sampled"]])
        harness.judge([judgment(row, source="outcome") for row in part if row["fraud"]])
        harness.tick()
    assert average_precision([each["ranking"] for each in decisions], [row["fraud"] for row in part]) > 0.9


def test_turning_the_ranker_off_withdraws_its_fit_at_once(taught):
    taught.configure(*SETTINGS, "ranker.enabled=false")
    decision = taught.send(by_signal(1, 5000))[0]
    assert (decision["reason"], decision["ranking"]) == ("no_fit", decision["score"])
    assert taught.tenant.due


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_leave_the_tenant_on_the_forest(seed):
    harness, draws = Harness(*SETTINGS), np.random.default_rng(seed).random(8000).tolist()
    harness.live(
        [row | {"fraud": draw < 0.05} for row, draw in zip(stream(8000, seed=seed), draws, strict=True)]
    )
    assert harness.tenant.fits.contested
    assert {fit["ranker"] for fit in harness.fits} == {None}
