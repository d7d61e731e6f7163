from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.harness import DAY, NOW, START, Harness, judgment, stream
from worker.engine import entries
from worker.engine.entries import ENGINE_VERSION, Forget, Genesis, LogError, Tick, Upgrade
from worker.refit.evidence import freeze
from worker.refit.run import refit

COVERED = ("labels.coverage=all", "review.share=0.05")


def of(tenant, messages):
    return [message for message in messages if message["tenant"] == tenant]


def pieces(rows, cuts):
    edges = [0, *sorted(cuts), len(rows)]
    return [rows[start:stop] for start, stop in pairwise(edges)]


@pytest.fixture(scope="module")
def unruly():
    """Two tenants, with repeats, disorder, judgments sent ahead, and more accounts than the ceiling holds."""
    rows = stream(5000, accounts=4000) + stream(1500, "other", gap=200)
    rows += rows[::97]
    jitter = np.random.default_rng(0).normal(0, 200, len(rows))
    rows = [rows[i] for i in np.argsort(np.array([row["time"] for row in rows]) + jitter)]
    judgments = [
        judgment(row, delay=i % 3 * 900) for i, row in enumerate(rows) if row["fraud"] or i % 11 == 0
    ]

    def run(cuts, judgment_cuts):
        harness = Harness(*COVERED, "labels.maturity=1h", "memory.megabytes=1")
        for part in pieces(judgments, judgment_cuts):
            harness.judge(part)
        for half in (rows[:3500], rows[3500:]):
            for part in pieces(half, cuts):
                harness.send(part)
            harness.tick()
        return harness

    return run, run([], [])


@settings(max_examples=10)
@given(st.lists(st.integers(0, 3000), max_size=30), st.lists(st.integers(0, 700), max_size=4))
def test_batch_cuts_change_nothing(unruly, cuts, judgment_cuts):
    run, whole = unruly
    assert whole.decisions[-1]["probability"]
    assert whole.rejected
    assert run(cuts, judgment_cuts).raw == whole.raw


@settings(max_examples=8)
@given(st.integers(0, 100), st.integers(1, 3000), st.sampled_from([1, 5000]))
def test_adding_a_tenant_changes_no_other_tenants_decisions(seed, rows, gap):
    ours, theirs = stream(1500), stream(rows, "other", seed, gap=gap)  # the same ids and accounts
    alone, together = Harness(*COVERED), Harness(*COVERED)
    alone.live(ours, 500)
    for part in range(3):
        mixed = sorted(
            ours[500 * part :][:500] + theirs[1000 * part :][:1000], key=lambda row: int(row["id"][1:])
        )
        together.live(mixed, len(mixed))
    assert alone.decisions[-1]["probability"]
    assert (of("acme", together.decisions), of("acme", together.fits)) == (alone.decisions, alone.fits)


def test_merging_entries_changes_nothing():
    harness = Harness(*COVERED)
    for first in range(0, 3000, 100):
        rows = [row | {"device": "d"} if first % 300 else row for row in stream(110, first=first)]
        harness.send(
            rows + stream(5, f"other{first % 7}", first=first), at=START * 10**6 if first == 500 else NOW
        )
        if first % 1000 == 900:
            harness.live(stream(100, first=first + 10**4))
    log = list(entries.merged(enumerate(map(entries.decode, harness.log), 1)))
    engine = Harness(*COVERED).engine
    outputs = [engine.apply(*each) for each in log]
    assert len(log) < len(harness.log) / 2
    for kind, expected in harness.raw.items():
        assert b"".join(getattr(each, kind).lines.data for each in outputs if getattr(each, kind)) == expected


def test_a_tenant_warms_then_lacks_a_fit_then_has_probabilities():
    harness = Harness(*COVERED)
    decisions = harness.live(stream(2000))
    assert [each["reason"] for each in decisions] == ["warming"] * 50 + ["no_fit"] * 950 + [None] * 1000
    assert [each["sequence"] for each in decisions] == list(range(2000))
    assert {(each["score"], each["alert"], each["fit"]) for each in decisions[:50]} == {(None, False, None)}
    assert {(each["fit"], each["shape"]) for each in decisions[1000:]} == {
        (harness.fits[0]["fit"], harness.fits[0]["shape"])
    }


def test_a_review_is_a_requested_decision_with_its_transaction():
    harness, rows = Harness("review.sample=0.05"), [row | {"account": 7} for row in stream(1000)]
    requested = [each for each in harness.send(rows) if each["alert"] or each["sampled"]]
    assert [{name: review[name] for name in requested[0]} for review in harness.reviews] == requested
    for review in harness.reviews:
        assert (review["account"], review["amount"]) == ("7", rows[review["sequence"]]["amount"])


def test_a_resent_transaction_is_a_duplicate_and_is_not_learned_twice():
    rows, once, twice = stream(300), Harness(), Harness()
    once.send(rows)
    twice.send([*rows[:200], rows[199], rows[3] | {"amount": 1}, *rows[200:]])
    assert twice.decisions == once.decisions
    assert [(each["reason"], each["offset"]) for each in twice.rejected] == [
        ("duplicate", 200),
        ("conflict", 201),
    ]
    assert '"id":"t199"' in twice.rejected[0]["input"]


def test_an_integer_is_the_same_identifier_as_its_digits():
    harness, row = Harness(), stream(1)[0]
    harness.send([row | {"id": 7, "account": 8}, row | {"id": "7", "account": "8"}])
    assert [each["reason"] for each in harness.rejected] == ["duplicate"]


@pytest.mark.parametrize("place", [0, 2, 1000])
@pytest.mark.parametrize("time", [1, START + 2000 * DAY])
def test_one_wild_timestamp_damages_no_baseline(time, place):
    rows, calm, wild = stream(2000), Harness(), Harness()
    calm.send(rows)
    wild.send([row | {"time": time} if i == place else row for i, row in enumerate(rows)])
    assert (wild.tenant.clock.now, len(wild.tenant.decisions)) == (calm.tenant.clock.now, 2000)
    scores = np.array([[each["score"] for each in harness.decisions[1001:]] for harness in (calm, wild)])
    assert np.abs(scores[0] - scores[1]).mean() < 0.005


def test_the_clock_never_passes_the_time_of_intake():
    harness = Harness()
    harness.send(stream(100, gap=DAY), at=START * 10**6)
    assert harness.tenant.clock.now == START * 10**6


def test_a_refit_that_was_overtaken_is_dropped():
    harness = Harness(*COVERED)
    harness.live(stream(1000))
    slow = refit(freeze(harness.tenant, harness.engine.offset))
    harness.live(stream(1000, first=1000))
    harness.apply(slow)
    assert harness.send(stream(1, first=2000))[0]["fit"] == harness.fits[1]["fit"] != harness.fits[0]["fit"]


def test_a_refusal_is_published_only_when_its_cause_changes():
    harness = Harness(*COVERED)
    harness.live([row | {"fraud": False} for row in stream(3000)])
    assert [(fit["fit"], fit["refused"]) for fit in harness.fits] == [(None, "one_class")]


def test_a_fit_outlives_a_slow_refit_but_not_refusals():
    harness = Harness(*COVERED, "calibration.max_age=6h", "calibration.method=platt", "ranker.enabled=false")
    harness.live(stream(1000))
    for first in range(1000, 2000, 100):
        harness.send(rows := stream(100, first=first))
        harness.judge([judgment(row) for row in rows])
    assert harness.decisions[-1]["probability"]
    backwards = [row | {"fraud": row["amount"] < 20} for row in stream(4000, first=2000)]
    assert harness.live(backwards, 200)[-1]["reason"] == "no_fit"
    assert harness.fits[-1]["refused"] == "contradicted"


def test_the_roll_timer_closes_only_an_old_window():
    harness = Harness()
    harness.send(stream(70))
    for hours, filled in [(0, 20), (23, 20), (24, 0), (99, 0)]:
        harness.apply(Tick("roll", NOW + hours * 3600 * 10**6))
        assert harness.tenant.model.forest.filled == filled


def test_history_asks_for_no_reviews_and_gives_the_first_live_decision_a_probability():
    harness, past = Harness("labels.maturity=1h"), stream(3000)
    harness.send(past, history="all")
    harness.judge([judgment(row, source="outcome") for row in past if row["fraud"]])
    harness.tick()
    assert (len(harness.decisions), harness.reviews) == (3000, [])
    assert harness.send(stream(1, first=3000))[0]["probability"]


def test_forgetting_leaves_no_trace_of_an_account_or_a_tenant():
    harness = Harness()
    harness.live(stream(500) + stream(500, "other"))
    key = harness.engine.hasher.of("account", "a3").tobytes()

    def traces():
        features = harness.tenant.aggregates.features
        tables = [*features.entities.values(), harness.tenant.decisions.table]
        return sum(table.rows.tobytes().count(key) for table in tables)

    assert traces()
    harness.apply(Forget("acme", "a3"))
    harness.apply(Forget("other"))
    assert (traces(), list(harness.engine.tenants)) == (0, ["acme"])


def test_a_later_genesis_is_ignored_and_a_newer_engine_or_format_is_refused():
    harness = Harness()
    harness.apply(Genesis(b"x" * 32, "test", 9, {}))
    assert harness.engine.genesis.partitions == 1
    with pytest.raises(LogError, match=f"engine version {ENGINE_VERSION + 1}"):
        harness.apply(Upgrade(ENGINE_VERSION + 1, 0))
    with pytest.raises(LogError, match="format 99"):
        entries.decode(b"\x63" + harness.log[0][1:])
    with pytest.raises(LogError, match="damaged"):
        entries.decode(harness.log[0][:-1])
