import doctest
import json
import re
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import known_truth
from bench.known_truth import SHAPE, WORLDS, World, evidence_of, read, refit, remembered, scores
from worker.calibration import Refusal
from worker.engine.entries import LogError
from worker.engine.scoring.calibrator import Calibrator
from worker.engine.state.layouts import NO_ALERT, REMEMBERED
from worker.refit.build_fit import build_fit, refused
from worker.refit.weighting import weigh
from worker.settings import TenantSettings
from worker.wire.batch import PRODUCTIVE, UNKNOWABLE, UNPRODUCTIVE
from worker.wire.fit import Fit
from worker.wire.outgoing import HAS_PROBABILITY, NO_EVIDENCE, PLAUSIBLE

PAGE = Path(__file__).parents[2] / "docs/calibration.md"


def recipe():
    """The functions that the manual gives a stranger."""
    names = {}
    exec(re.search(r"```python\n(import hashlib.*?)```", PAGE.read_text(), re.DOTALL)[1], names)
    return names["digest"], names["recompute"]


@pytest.fixture
def rows():
    return remembered(WORLDS["strong"], np.random.default_rng(0), 300_000, "selected")


@pytest.mark.parametrize("method", ["isotonic", "platt", "logit"])
@pytest.mark.parametrize("alerts_only", [False, True])
def test_the_manual_alone_recomputes_the_digest_and_every_field(rows, method, alerts_only):
    chosen = TenantSettings.from_dict({"calibration": {"method": method}})
    fit, _ = refit(evidence_of(rows[rows["alert"] != NO_ALERT] if alerts_only else rows, settings=chosen))
    message, (digest, recompute) = json.loads(msgspec.json.encode(fit)), recipe()
    assert (message["method"], digest(message)) == (method, message["fit"])
    assert msgspec.convert(message, Fit) == fit
    for decision in read(fit, [*np.linspace(0, 1, 200), *fit.knots.ranking]):
        expected = recompute(message, float(decision["ranking"]))
        assert PLAUSIBLE[decision["plausible"]] == expected.pop("plausible")
        for field, value in expected.items():
            assert decision[field] == pytest.approx(np.nan if value is None else value, rel=1e-6, nan_ok=True)


def test_the_manuals_example_runs():
    assert doctest.testfile(str(PAGE), module_relative=False).failed == 0


def test_probability_keeps_the_rankings_order_and_is_never_certain(rows):
    chosen = TenantSettings.from_dict({"calibration": {"method": "isotonic"}})
    p = read(refit(evidence_of(rows, settings=chosen))[0], np.linspace(0, 1, 1001))["probability"]
    assert (np.diff([0, *p, 1]) > 0).all()


def test_a_steep_sigmoid_stays_inside_single_precision(rows):
    fit = msgspec.structs.replace(
        refit(evidence_of(rows))[0], method="platt", slope=4000.0, intercept=-2000.0
    )
    assert (np.diff([0, *read(fit, [0, 1])["probability"], 1]) > 0).all()


def test_a_fit_is_unreadable_under_another_shape_or_when_refused(rows):
    evidence = evidence_of(rows, state=b"")
    with pytest.raises(Refusal, match="shape_changed"):
        Calibrator(refit(evidence)[0], "6" * 64)
    message = refused("acme", 0, SHAPE, Refusal("too_few", "3 judgments"))
    assert (message.fit, message.refused, message.drift) == (None, "too_few", None)
    with pytest.raises(Refusal, match="no_fit"):
        Calibrator(message, SHAPE)


def test_the_digest_covers_the_shape_and_the_ranker(rows):
    cohort, ranking = weigh(evidence_of(rows)), scores(rows)
    cases = [(SHAPE, None), (SHAPE, "a" * 64), (SHAPE, "b" * 64), ("6" * 64, None)]
    assert len({build_fit(evidence_of(rows, shape=s), cohort, ranking, r)[0].fit for s, r in cases}) == 4


def test_no_ranker_is_calibrated_on_alerts_alone(rows):
    evidence = evidence_of(rows[rows["alert"] != NO_ALERT])
    with pytest.raises(Refusal, match="alerts_only"):
        build_fit(evidence, weigh(evidence), scores(evidence.rows), "a" * 64)


def test_there_is_no_evidence_above_the_line_when_every_alert_is_blocked():
    rows = remembered(WORLDS["weak"], np.random.default_rng(0), 50_000, "all")
    rows["label"][rows["alert"] != NO_ALERT] = UNKNOWABLE
    fit, _ = refit(evidence_of(rows, "all"))
    assert read(fit, [0.3, 0.9])["reason"].tolist() == [HAS_PROBABILITY, NO_EVIDENCE]
    assert "highest" in fit.support.why


def test_state_of_an_unknown_version_is_refused(rows):
    _, state = refit(evidence_of(rows))
    with pytest.raises(LogError, match="version 2"):
        refit(evidence_of(rows, state=msgspec.msgpack.encode([2, *msgspec.msgpack.decode(state)[1:]])))


def hostile_evidence(rng):
    """Ties, certain labels, one account, and weights from a float's smallest to its largest."""
    count = rng.choice([25, 60, 400, 3000])
    rows = np.zeros(count, REMEMBERED)

    def often(usual=0.0):
        return rng.random(count) < rng.choice([usual, usual, 0.02, 0.5, 1])

    rows["score"] = rows["ranking"] = (rng.random(count) ** rng.choice([0, 0.1, 1, 30])).round(
        rng.choice([0, 1, 6])
    )
    truth = rng.choice([rows["score"], 1 - rows["score"], rows["score"] > 0.5, np.full(count, 0.3)])
    rows["label"] = np.where(rng.random(count) < truth, PRODUCTIVE, UNPRODUCTIVE)
    rows["label"][often() & often()] = UNKNOWABLE
    rows["time"] = np.sort(rng.integers(rng.choice([1, 5, 10**13]), size=count))
    rows["alert"], rows["ranked"] = often(0.5) * rng.integers(1, 3, count), often()
    rows["sampled"], rows["history"] = rows["alert"] == NO_ALERT, 2 * often()
    for name in ("propensity", "kept"):
        rows[name] = np.where(often(), 10 ** rng.uniform(-6, 0, count), 1)
    rows["weight"] = np.where(often(), 10 ** (rng.uniform(-1, 1, count) * rng.choice([1, 6, 37])), 1)
    rows["delay"] = np.where(often() & often(), np.nan, rng.exponential(1000, count))
    rows["probability"] = np.where(often(), np.nan, rng.choice([1e-9, 0.3, 1 - 1e-7]))
    rows["account"], rows["plausible"] = (
        rng.integers(rng.choice([1, 10**9]), size=count),
        rng.integers(4, size=count),
    )
    chosen = TenantSettings.from_dict(
        {"calibration": {"method": str(rng.choice(["auto", "auto", "platt", "logit"]))}}
    )
    state = msgspec.msgpack.encode([1, 0.1, 0.1, 0.1, 0])
    return replace(evidence_of(rows, rng.choice(["all", "selected"]), state=state), settings=chosen)


@settings(max_examples=200)
@given(st.integers(0, 2**32))
@pytest.mark.filterwarnings("error")
def test_any_evidence_gives_a_valid_fit_or_a_named_refusal(seed):
    try:
        fit, _ = refit(hostile_evidence(np.random.default_rng(seed)))
    except Refusal:
        return
    assert msgspec.json.decode(msgspec.json.encode(fit), type=Fit) == fit
    decisions = read(fit, [*np.linspace(0, 1, 101), fit.support.start])
    known = np.sort(decisions[decisions["reason"] == HAS_PROBABILITY], order="ranking")
    assert (np.diff([known["low"], known["probability"], known["high"]], axis=0) >= 0).all()
    assert 0 < known["probability"][0] <= known["probability"][-1] < 1
    assert (np.diff(known["probability"]) >= 0).all()


def test_the_bounds_on_the_missed_share_hold_the_truth():
    world, rng = WORLDS["weak"], np.random.default_rng(0)
    value, productive, _ = world.draw(rng, 2_000_000)
    truth = np.mean(value[productive] <= known_truth.LINE)
    missed = [refit(evidence_of(remembered(world, rng, 200_000, "selected")))[0].missed for _ in range(20)]
    assert sum(each.low <= truth <= each.high for each in missed) >= 18
    assert np.mean([each.share for each in missed]) == pytest.approx(truth, abs=0.06)


@pytest.mark.parametrize(("judge", "rows"), [("selected", 200_000), ("all", 60_000)])
def test_bounds_cover_the_truth_in_each_decade(judge, rows):
    decade, coverage, excess = zip(
        *known_truth.bounds_by_decade(WORLDS["strong"], judge, rows, 40), strict=True
    )
    assert min(coverage) >= 0.93
    # A thousand sampled rows cannot bound a share much under one in a thousand, whatever the error.
    assert np.median(np.array(excess)[np.array(decade) >= -3]) <= 2


def test_each_class_is_covered_before_and_after_a_drift():
    worlds = [World(1.5)] * 25 + [World(1.0, rate=0.03)] * 20
    counts = known_truth.conformal_coverage(worlds, "all", 20_000, seed=0)
    for span in (counts[5:25].sum(axis=0), counts[25:].sum(axis=0)):
        assert span[2] > 2000
        assert span[[1, 3]] / span[[0, 2]] == pytest.approx([0.9, 0.9], abs=0.03)
