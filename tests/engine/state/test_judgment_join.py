import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.harness import DAY, NOW, Harness, judgment, stream
from worker.engine.state.judgment_heap import WAITING
from worker.settings.duration import HOUR
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNKNOWABLE, UNPRODUCTIVE

LABELS = {True: PRODUCTIVE, False: UNPRODUCTIVE, None: UNKNOWABLE}


def label(harness, row):
    return harness.tenant.decisions.rows["label"][row]


@given(
    st.lists(
        st.tuples(st.sampled_from(["review", "outcome"]), st.integers(0, 999), st.sampled_from(list(LABELS))),
        min_size=1,
        max_size=6,
        unique_by=lambda each: each[1],
    ),
    st.booleans(),
)
def test_an_outcome_outranks_a_review_and_otherwise_the_later_stands_and_counts_once(sent, ahead):
    harness, rows = Harness(), stream(60)
    judgments = [
        judgment(rows[9], delay, source=source, productive=verdict) for source, delay, verdict in sent
    ] * 2
    for step in (lambda: harness.send(rows), lambda: harness.judge(judgments))[:: -1 if ahead else 1]:
        step()
    standing = max(sent, key=lambda each: (each[0] == "outcome", each[1]))[2]
    assert label(harness, 9) == LABELS[standing]
    parties = harness.tenant.aggregates.features.entities["parties"].used
    counts = [parties[name].max() for name in ("productive", "unproductive")]
    assert counts == pytest.approx([int(standing is True), int(standing is False)], abs=0.01)


def test_a_judgment_sent_ahead_waits_for_its_own_time_even_while_the_tenant_is_quiet():
    harness, rows = Harness(), stream(200)
    harness.judge([judgment(rows[10], 100 * 60, productive=True)])
    harness.send(rows[:110])
    harness.tick()
    harness.tick()
    assert label(harness, 10) == UNJUDGED
    harness.send(rows[110:])
    assert (label(harness, 10), harness.rejected) == (PRODUCTIVE, [])


def test_a_judgment_finds_a_transaction_that_comes_long_after_its_time():
    harness, rows = Harness(), stream(200)
    harness.judge([judgment(rows[10], productive=True)])
    harness.send(rows[11:] + rows[10:11])
    harness.tick()
    assert label(harness, -1) == PRODUCTIVE


def test_a_quiet_tenant_is_refitted_on_judgments_later_than_its_last_transaction():
    harness, rows = Harness("labels.coverage=all"), stream(1000)
    harness.send(rows)
    harness.judge([judgment(row, 7 * DAY) for row in rows])
    harness.tick()
    assert not harness.fits
    harness.tick()
    assert harness.fits[0]["fit"]


@pytest.mark.parametrize("name", ['a "lost" one', "é" * 100])
def test_a_judgment_with_no_transaction_is_rejected_once_intake_has_waited_for_it(name):
    harness, rows = Harness(), stream(20)
    harness.send(rows)
    harness.judge([judgment(rows[0], id=name)])
    for heard in (None, NOW + HOUR - 1):
        harness.tick(heard)
    assert not harness.rejected
    for _ in range(2):
        harness.tick(NOW + HOUR)
    (rejected,) = harness.rejected
    assert (rejected["reason"], rejected["source"], rejected["offset"]) == (
        "unknown_transaction",
        "judgments",
        20,
    )
    assert name[:12] in rejected["input"].replace("\\", "")


def test_a_judgment_cannot_reach_another_tenants_transaction():
    harness, rows = Harness(), stream(20)
    harness.send(rows)
    harness.judge([judgment(rows[0], tenant="other")])
    harness.tick(NOW + HOUR)
    assert (label(harness, 0), harness.rejected[0]["tenant"]) == (UNJUDGED, "other")


def test_judgments_past_the_room_for_waiting_are_rejected_by_name():
    harness = Harness("memory.megabytes=1")
    harness.judge([judgment(row) for row in stream(1100)])
    assert [each["reason"] for each in harness.rejected] == ["too_many_waiting"] * (
        1100 - 2**17 // WAITING.itemsize
    )
