"""A change of settings keeps a tenant's probabilities, and no fit is read under another shape."""

import numpy as np
import pytest

from tests.engine.harness import DAY, Harness, settings, stream
from tests.engine.test_snapshot import decisions_after, take
from worker.engine import snapshot
from worker.engine.state import shape
from worker.ranker import average_precision
from worker.refit.evidence import freeze
from worker.refit.run import refit
from worker.settings import EngineSettings

BASE = ("labels.coverage=all", "review.share=0.05", "features.signals=risk")


def rows(count, first=0):
    """Large payments are mostly fraud, and so are those with a certain signal, which only a ranker sees."""
    risks = np.random.default_rng(first).random(count).tolist()
    return [
        row | {"signals": {"risk": risk}, "currency": "EUR", "fraud": row["fraud"] or 0.5 < risk < 0.53}
        for row, risk in zip(stream(count, first=first), risks, strict=True)
    ]


@pytest.fixture
def taught():
    harness = Harness(*BASE)
    harness.live(rows(5000))
    assert harness.tenant.fits.ranker
    return harness


def preview(harness, *changes):
    return harness.engine.preview(EngineSettings.from_dict(settings(*BASE, *changes)))["acme"]


def assert_gate_held(harness):
    shapes = {fit["fit"]: fit["shape"] for fit in harness.fits}
    assert all(shapes[each["fit"]] == each["shape"] for each in harness.decisions if each["fit"])


@pytest.mark.parametrize(
    "change",
    [
        "review.sample=0.5",
        "tenants.other.forest.trees=3",
        "forest.max_age=2d",
        "features.reporting_limits.JPY=99",
        "features.reporting_limits.EUR=10000",
    ],
)
def test_a_setting_that_alters_no_score_resets_nothing(taught, change):
    unchanged = snapshot.restore(*take(taught.engine))
    assert preview(taught, change) == "kept"
    taught.configure(*BASE, change)
    after = taught.send(rows(300, 5000))
    expected = unchanged.apply(len(taught.log), taught.last_entry).decisions.lines.values()
    for name in ("score", "probability", "fit", "shape"):
        assert [each[name] for each in after] == [each[name] for each in expected]


@pytest.mark.parametrize(
    "change",
    [
        *("forest.trees=40", "forest.depth=6", "forest.seed=1", "forest.blend=0.1"),
        *("forest.window=8", "forest.window=20000"),
    ],
)
def test_a_new_forest_is_regrown_and_fitted_at_once_with_no_new_judgment(taught, change):
    old, later = taught.decisions[-1], rows(2000, 5000)
    unchanged = snapshot.restore(*take(taught.engine))
    assert preview(taught, change) == "regrown"
    due = taught.configure(*BASE, change).due
    assert taught.send(later[:10])[-1]["fit"]  # the old shape serves while the refit runs
    taught.refit(due)
    decisions = taught.send(later[10:])
    assert {each["shape"] for each in decisions} == {taught.fits[-1]["shape"]} != {old["shape"]}
    assert taught.fits[-1]["ranker"]
    expected = unchanged.apply(len(taught.log), taught.last_entry).decisions.lines.values()
    fraud = [row["fraud"] for row in later[10:]]
    ours, theirs = ([each["probability"] for each in run] for run in (decisions, expected))
    assert average_precision(ours, fraud) > 0.9 * average_precision(theirs, fraud)
    assert sum(ours) == pytest.approx(sum(fraud), rel=0.25)
    assert np.mean([each["queue"] in ("ranking", "forest") for each in decisions]) == pytest.approx(
        0.05, abs=0.015
    )
    assert_gate_held(taught)


@pytest.mark.parametrize("megabytes", [1, 1024])
def test_a_regrown_forest_scores_like_one_that_saw_the_whole_stream_even_after_thinning(megabytes):
    own = (*BASE, "ranker.enabled=false", f"memory.megabytes={megabytes}")
    regrown, always = Harness(*own), Harness(*own, "forest.trees=40")
    for harness in (regrown, always):
        harness.live(rows(12_000))
    assert (regrown.tenant.decisions.rows["kept"].min() < 0.5) == (megabytes == 1)
    regrown.refit(regrown.configure(*own, "forest.trees=40").due)
    ours, theirs = (harness.send(rows(1000, 12_000)) for harness in (regrown, always))
    assert ours[0]["shape"] == theirs[0]["shape"]
    for name, tolerance in (("score", 0.02), ("probability", 0.03)):
        assert np.mean([abs(a[name] - b[name]) for a, b in zip(ours, theirs, strict=True)]) < tolerance


@pytest.mark.parametrize("change", ["features.signals=risk,other", "features.reporting_limits.EUR=30"])
def test_the_old_shape_serves_unaltered_until_the_new_one_has_evidence_of_its_own(taught, change):
    old, unchanged = taught.decisions[-1]["shape"], Harness(*BASE)
    assert preview(taught, change) == "waiting"
    taught.refit(taught.configure(*BASE, change).due)
    assert taught.engine.status()[0].next_shape not in (None, old)
    decisions = taught.live(later := rows(4000, 5000), 250)
    served = [each["score"] for each in decisions if each["shape"] == old]
    assert 1000 <= len(served) <= 3000
    unchanged.live(rows(5000))
    assert served == [each["score"] for each in unchanged.send(later)[: len(served)]]
    assert all(each["probability"] for each in decisions)
    first = next(fit for fit in taught.fits if fit["shape"] != old)
    assert first["ranker"]
    assert first["since"] >= decisions[0]["time"]
    assert taught.engine.status()[0].next_shape is None
    assert_gate_held(taught)


def test_a_new_limit_is_counted_against_from_the_moment_that_it_is_set(taught):
    taught.configure(*BASE, "features.reporting_limit=500")
    later = [row | {"amount": 490} if i % 200 == 0 else row for i, row in enumerate(rows(3000, 5000))]
    taught.live([row | {"account": "smurf"} if row["amount"] == 490 else row for row in later], 250)
    taught.engine.watch.add(("acme", "t8000"))
    taught.send([rows(1, 8000)[0] | {"account": "smurf", "amount": 490}])
    assert 12 < taught.engine.watched[0]["features"]["near_limit"]["value"] < 16


def test_a_ranker_that_loses_an_input_is_trained_again_from_the_same_evidence(taught):
    assert preview(taught, "features.signals=") == "regrown"
    taught.refit(taught.configure(*BASE, "features.signals=").due)
    assert taught.send(rows(1, 5000))[0]["probability"]
    assert not any("risk" in name for name in (*taught.tenant.fits.inputs, *taught.tenant.aggregates.columns))


@pytest.mark.parametrize(
    "change", ["forest.trees=9", "features.signals=risk,other", "features.reporting_limit=30"]
)
@pytest.mark.parametrize("meanwhile", [10, 4000])
def test_undoing_a_change_brings_the_first_shape_back_with_no_gap(taught, change, meanwhile):
    first = taught.decisions[-1]["shape"]
    taught.refit(taught.configure(*BASE, change).due)
    decisions = taught.live(rows(meanwhile, 5000), 500)
    taught.refit(taught.configure(*BASE).due)
    decisions += taught.live(rows(5000, 5000 + meanwhile), 500)
    assert taught.tenant.model.shape.features.reporting_limit == 10_000
    # Counts near a limit that was dropped begin again, and that is a shape of its own.
    assert (decisions[-1]["shape"] == first) != ("limit" in change and meanwhile > 10)
    assert all(each["probability"] for each in decisions)
    assert_gate_held(taught)


def test_a_refit_that_began_before_the_change_is_dropped(taught):
    taught.configure(*BASE, "forest.trees=9")
    in_flight = refit(freeze(taught.tenant, taught.engine.offset))
    taught.configure(*BASE, "forest.trees=7")
    assert not taught.apply(in_flight).fits


@pytest.mark.parametrize("seen", [0, 30, 1000])
def test_a_tenant_with_no_fit_takes_the_new_shape_at_once_and_does_not_warm_up_again(seen):
    harness = Harness(*BASE)
    old = harness.send(rows(seen + 1))[-1]
    assert preview(harness, "features.signals=other") == "no_fit"
    harness.configure(*BASE, "features.signals=other")
    decisions = harness.send(rows(60, seen + 1))
    assert old["shape"] not in {each["shape"] for each in decisions}
    assert sum(each["score"] is None for each in decisions) == max(49 - seen, 0)


def test_the_old_shape_stops_serving_once_its_fit_is_stale(taught):
    taught.configure(*BASE, "features.signals=risk,other")
    old = taught.send([row | {"time": row["time"] + 40 * DAY} for row in rows(40, 5000)])[-1]
    taught.tick()
    new = taught.send(rows(1, 5040))[0]
    assert (old["reason"], new["probability"], new["shape"] != old["shape"]) == ("stale", None, True)


def test_a_restore_in_the_middle_of_a_change_goes_on_exactly(taught):
    taught.configure(*BASE, "features.signals=other", "features.reporting_limit=30")
    taught.live(rows(300, 5000))
    taken, offset, taught.raw["decisions"] = take(taught.engine), taught.engine.offset, b""
    assert len({each["shape"] for each in taught.live(rows(4000, 5300), 500)}) == 2
    assert decisions_after(snapshot.restore(*taken), taught.log, offset) == taught.raw["decisions"]


def test_a_release_with_other_arithmetic_reads_no_old_fit_and_makes_its_own_at_once(taught, monkeypatch):
    taken, old = take(taught.engine), taught.decisions[-1]["shape"]
    monkeypatch.setattr(shape, "ARITHMETIC", shape.ARITHMETIC + 1)
    taught.driver.engine = snapshot.restore(*taken)
    gap = taught.send(rows(1, 5000))[0]
    assert (gap["reason"], gap["shape"] != old, gap["score"] is not None) == ("shape_changed", True, True)
    taught.refit(taught.engine.due())
    assert taught.send(rows(1, 5001))[0]["probability"]
    assert_gate_held(taught)
