"""A few odd rows, odd weights or a broken refit leave a tenant's results as they were, or say why not."""

import numpy as np
import pytest

from tests.engine.harness import DAY, NOW, START, Harness, judgment, stream
from worker.ranker import average_precision
from worker.scorer import driver

ALL = ("labels.coverage=all", "labels.maturity=1h")


def column(decisions, name):
    return np.array([each[name] for each in decisions], float)


@pytest.mark.parametrize("places", [[0], [1], [5], [0, 1], [1500]])
def test_a_huge_amount_blunts_nothing_wherever_it_falls(places):
    def quality(rows):
        scores = column(Harness().send(rows), "score")
        return average_precision(scores[2000:], [each["fraud"] for each in rows[2000:]])

    rows = stream(6000)
    odd = [each | {"amount": 1e12} if at in places else each for at, each in enumerate(rows)]
    assert quality(odd) > 0.95 * quality(rows)


@pytest.mark.parametrize("place", [0, 5, 100])
def test_a_huge_signal_hides_no_later_one(place):
    rows = [each | {"signals": {"risk": at % 7}} for at, each in enumerate(stream(600))]
    rows[place]["signals"], rows[-1]["signals"] = {"risk": 1e12}, {"risk": 50}
    harness = Harness("features.signals=risk")
    harness.engine.watch.add(("acme", rows[-1]["id"]))
    harness.send(rows)
    assert harness.engine.watched[0]["features"]["signals.risk.deviation"]["value"] > 10


@pytest.mark.parametrize(
    ("place", "count", "time"),
    [
        (3000, 3, 4_070_908_800),
        (3000, 500, 4_070_908_800),
        (3000, 20, START + 200 * DAY),
        (0, 5, NOW // 10**6),
    ],
)
def test_rows_from_the_future_do_not_carry_the_clock_off(place, count, time):
    rows, (clean, odd) = stream(6000, gap=900), (Harness(*ALL, "ranker.enabled=false") for _ in range(2))
    expected = clean.live(rows)
    odd.live(rows[:place])
    misdated = stream(count, first=10**6)
    odd.send([each | {"time": time, "account": each["id"]} for each in misdated])
    odd.judge([judgment(each, time=START) for each in misdated])
    odd.tick()
    decisions = odd.live(rows[place:])
    assert odd.tenant.clock.now == clean.tenant.clock.now
    assert not any(each["history"] for each in decisions)
    assert column(decisions[-2000:], "probability").sum() == pytest.approx(
        column(expected[-2000:], "probability").sum(), rel=0.1
    )


def test_the_clock_follows_a_real_gap():
    harness, later = Harness(), stream(40, first=100_000)
    harness.send(stream(500) + later)
    assert harness.tenant.clock.now == later[-3]["time"] * 10**6
    assert (harness.tenant.decisions.rows["time"][-36:] >= later[0]["time"] * 10**6).all()


@pytest.mark.parametrize(("live", "ticks"), [(20_000, False), (4000, True)])
def test_a_backfill_is_history_and_floods_neither_the_queue_nor_the_fit(live, ticks):
    harness, old = Harness(*ALL), stream(4000, gap=600)
    rows = stream(live + 2000, first=100_000)
    harness.live(rows[:live]) if ticks else harness.send(rows[:live])
    harness.tick(NOW if ticks else None)
    learned = harness.tenant.model.learned
    decisions = harness.send(old)[32:]
    assert {(each["history"], each["alert"], each["sampled"], each["reason"]) for each in decisions} == {
        (True, False, False, "backfill")
    }
    assert harness.tenant.model.learned == learned + 32
    assert harness.engine.status()[0].backfilled == len(decisions)
    harness.judge([judgment(each) for each in old])
    after = harness.live(rows[live:])[-1000:]
    assert not any(each["history"] for each in after)
    assert column(after, "probability").sum() == pytest.approx(sum(r["fraud"] for r in rows[-1000:]), rel=0.3)


def test_a_lone_late_row_and_a_backlog_s_disorder_stay_live():
    harness, rows = Harness(), stream(24_000, gap=600)
    for start in range(0, 24_000, 12_000):  # four partitions, each read a long way at a time
        for partition in range(4):
            harness.send(rows[start + partition : start + 12_000 : 4])
            harness.tick(watermark=None)
    harness.tick()
    harness.tick()
    harness.send([rows[0] | {"id": "late"}])
    assert not any(each["history"] for each in harness.decisions)


def test_a_backfill_among_live_rows_is_the_same_however_batches_are_cut():
    old, live = stream(600, gap=600), stream(1500, first=100_000)
    mixed = [row for at in range(200) for row in (*old[3 * at : 3 * at + 3], live[1000 + at])]
    outputs = []
    for size in (800, 7):
        (harness := Harness()).live(live[:1000], every=500)
        harness.tick()
        for start in range(0, 800, size):
            harness.send(mixed[start : start + size])
        outputs.append(harness.raw)
    assert outputs[0] == outputs[1]
    assert [each["history"] for each in harness.decisions[-4:]] == [True, True, True, False]


def test_history_s_decisions_are_marked():
    harness = Harness()
    assert all(each["history"] for each in harness.send(stream(100), history="all"))
    assert not any(each["history"] for each in harness.send(stream(100, first=100)))


def test_the_scale_of_weights_changes_nothing():
    def outputs(weight):
        harness, rows = Harness(*ALL), stream(6000)
        for start in range(0, 6000, 1000):
            harness.send(part := rows[start : start + 1000])
            harness.judge([judgment(each, weight=weight) for each in part if each["fraud"]])
            harness.tick()
        assert harness.decisions[-1]["probability"]
        return harness.raw

    assert outputs(0.01) == outputs(1) == outputs(300)


def test_a_refit_that_always_raises_ends_in_stale_and_status_says_why(monkeypatch):
    harness, rows = Harness(*ALL), stream(6000, gap=1800)
    assert harness.live(rows[:3000])[-1]["probability"]
    harness.may_fail = True
    monkeypatch.setattr(driver, "refit", lambda evidence: 1 / 0)
    assert harness.live(rows[3000:])[-1]["reason"] == "stale"
    assert "ZeroDivisionError" in harness.engine.status()[0].advice
    assert harness.fits[-1]["refused"] == "failed"
