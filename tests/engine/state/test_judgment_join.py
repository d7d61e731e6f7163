import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.driver import DAY, NOW, Driver, judgment, stream
from worker.settings.duration import HOUR
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNKNOWABLE, UNPRODUCTIVE

LABELS = {True: PRODUCTIVE, False: UNPRODUCTIVE, None: UNKNOWABLE}


def label(driver, row):
    return driver.tenant.memory.table.used["label"][row]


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
    driver, rows = Driver(), stream(60)
    judgments = [
        judgment(rows[9], delay, source=source, productive=verdict) for source, delay, verdict in sent
    ] * 2
    for step in (lambda: driver.send(rows), lambda: driver.judge(judgments))[:: -1 if ahead else 1]:
        step()
    standing = max(sent, key=lambda each: (each[0] == "outcome", each[1]))[2]
    assert label(driver, 9) == LABELS[standing]
    parties = driver.tenant.features.parties.used
    counts = [parties[name].max() for name in ("productive", "unproductive")]
    assert counts == pytest.approx([int(standing is True), int(standing is False)], abs=0.01)


def test_a_judgment_sent_ahead_waits_for_its_own_time_even_while_the_tenant_is_quiet():
    driver, rows = Driver(), stream(200)
    driver.judge([judgment(rows[10], 100 * 60, productive=True)])
    driver.send(rows[:110])
    driver.tick()
    driver.tick()
    assert label(driver, 10) == UNJUDGED
    driver.send(rows[110:])
    assert (label(driver, 10), driver.rejected) == (PRODUCTIVE, [])


def test_a_judgment_finds_a_transaction_that_comes_long_after_its_time():
    driver, rows = Driver(), stream(200)
    driver.judge([judgment(rows[10], productive=True)])
    driver.send(rows[11:] + rows[10:11])
    driver.tick()
    assert label(driver, -1) == PRODUCTIVE


def test_a_quiet_tenant_is_refitted_on_judgments_later_than_its_last_transaction():
    driver, rows = Driver("labels.coverage=all"), stream(1000)
    driver.send(rows)
    driver.judge([judgment(row, 7 * DAY) for row in rows])
    driver.tick()
    assert not driver.fits
    driver.tick()
    assert driver.fits[0]["fit"]


@pytest.mark.parametrize("name", ['a "lost" one', "é" * 100])
def test_a_judgment_with_no_transaction_is_rejected_once_intake_has_waited_for_it(name):
    driver, rows = Driver(), stream(20)
    driver.send(rows)
    driver.judge([judgment(rows[0], id=name)])
    for heard in (None, NOW + HOUR - 1):
        driver.tick(heard)
    assert not driver.rejected
    for _ in range(2):
        driver.tick(NOW + HOUR)
    (rejected,) = driver.rejected
    assert (rejected["reason"], rejected["source"], rejected["offset"]) == (
        "unknown_transaction",
        "judgments",
        20,
    )
    assert name[:12] in rejected["input"].replace("\\", "")


def test_a_judgment_cannot_reach_another_tenants_transaction():
    driver, rows = Driver(), stream(20)
    driver.send(rows)
    driver.judge([judgment(rows[0], tenant="other")])
    driver.tick(NOW + HOUR)
    assert (label(driver, 0), driver.rejected[0]["tenant"]) == (UNJUDGED, "other")


def test_judgments_past_the_room_for_waiting_are_rejected_by_name():
    driver = Driver("memory.megabytes=1")
    driver.judge([judgment(row) for row in stream(1100)])
    assert [each["reason"] for each in driver.rejected] == ["too_many_waiting"] * (1100 - 1024)
