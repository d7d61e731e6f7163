"""A day's capacity, money first, certain frauds and flags."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.harness import DAY, START, Harness, judgment, stream
from tests.engine.test_snapshot import take
from worker.engine import snapshot

MIDNIGHT = START // DAY * DAY


def days(count, each=1000, first=0, hours=(14, 4)):
    """Most traffic comes in the afternoon. Fraud goes by the amount, and by what only a rule knows."""
    random, rows = np.random.default_rng(first), stream(count * each, first=first * each, accounts=400)
    clock = random.normal(*hours, (count, each)) % 24 * 3600
    time = np.sort(clock + DAY * np.arange(first, first + count)[:, None], axis=None) + MIDNIGHT
    known = (random.random(len(rows)) < 0.01).tolist()
    return [
        row | {"time": at, "fraud": row["fraud"] or (rule and n % 2 == 0), "rule": rule}
        for n, (row, at, rule) in enumerate(zip(rows, time.tolist(), known, strict=True))
    ]


def asked(decisions):
    return np.array([each["alert"] or each["sampled"] for each in decisions])


def by_day(rows, mask):
    return np.bincount([int(row["time"] - MIDNIGHT) // DAY for row in rows], mask)


def reviewed(harness, rows, every=1000):
    decisions = []
    for start in range(0, len(rows), every):
        decisions += harness.send(part := rows[start : start + every])
        harness.judge(
            [judgment(row) for row, wanted in zip(part, asked(decisions[start:]), strict=True) if wanted]
        )
        harness.tick()
    return decisions


@pytest.mark.parametrize("hours", [(14, 4), (0, 0)], ids=["a daily rhythm", "dates alone"])
@pytest.mark.parametrize("per_day", [1, 20, 300])
def test_a_capacity_is_filled_with_the_top_and_never_passed(per_day, hours):
    decisions = Harness(f"review.per_day={per_day}").send(rows := days(15, hours=hours))
    used = by_day(rows, asked(decisions))
    assert used.max() <= per_day
    assert used[2:].mean() >= 0.85 * per_day - 0.3
    scores = np.array([each["score"] for each in decisions[2000:]])
    alerts = [each["alert"] for each in decisions[2000:]]
    assert np.median(scores[alerts]) > np.quantile(scores, 1 - 2 * per_day / 1000)


def test_a_wild_morning_leaves_room_for_the_evening_and_the_sample_has_every_hour():
    harness = Harness("review.per_day=60")
    usual = harness.send(rows := days(20))
    hours = np.array([row["time"] % DAY // 3600 for row in rows])
    chance = np.array([each["propensity"] for each in usual])
    assert all(
        np.mean(chance[(hours == hour) & (np.arange(len(rows)) > 1000)] > 0) > 0.5 for hour in range(24)
    )
    wild = [row | {"amount": 1e4 * (n + 1)} if n < 200 else row for n, row in enumerate(days(1, first=20))]
    decisions = harness.send(wild)
    assert sum(each["alert"] for each in decisions[:200]) < 25
    assert asked(decisions[500:]).sum() > 15


@settings(max_examples=10)
@given(
    st.integers(1, 12), st.lists(st.integers(-3 * DAY, 3 * DAY), min_size=1, max_size=9), st.integers(1, 400)
)
def test_neither_disorder_nor_batch_cuts_nor_a_restore_lets_a_day_run_over(per_day, shifts, cut):
    rows = [
        row | {"time": row["time"] + shifts[n % len(shifts)] * (n % 7 == 0), "flagged": row["rule"]}
        for n, row in enumerate(days(6, 200, first=4))
    ]
    whole, parts = (Harness(f"review.per_day={per_day}", "review.order=loss") for _ in range(2))
    decisions = whole.send(rows)
    for start in range(0, len(rows), cut):
        parts.send(rows[start : start + cut])
        if start < 3 * cut:
            parts.driver.engine = snapshot.restore(*take(parts.engine))
    assert parts.raw == whole.raw
    assert by_day(rows, [each["queue"] not in (None, "flagged") for each in decisions]).max() <= per_day


def test_a_flag_always_goes_to_review_and_takes_nothing_from_the_others():
    rows = [row | {"flagged": n % 10 == 0} for n, row in enumerate(days(10))]
    harness = Harness("review.per_day=20")
    decisions = harness.send(rows)
    assert {(each["queue"], each["propensity"], each["alert"]) for each in decisions[::10]} == {
        ("flagged", 1, True)
    }
    assert {review["id"] for review in harness.reviews} >= {row["id"] for row in rows[::10]}
    assert by_day(rows, [each["queue"] not in (None, "flagged") for each in decisions])[2:].mean() > 17
    assert not Harness().send(rows[:1], history="all")[0]["alert"]
    harness.send([rows[1] | {"flagged": True}, rows[2] | {"flagged": None}])
    assert [each["reason"] for each in harness.rejected] == ["conflict", "duplicate"]


def test_a_certain_probability_is_an_alert_whatever_the_share_unless_the_day_is_full():
    free, capped = (
        Harness("labels.coverage=all", "review.share=0.002", *more) for more in ((), ["review.per_day=5"])
    )
    certain = [each for each in free.live(days(8)) if (each["probability"] or 0) >= 0.5]
    assert len(certain) > 200
    assert {(each["alert"], each["propensity"]) for each in certain} == {(True, 1)}
    assert sum(each["queue"] == "certain" for each in certain) > 150
    lost = [each for each in capped.live(days(8)) if (each["probability"] or 0) >= 0.5 and not each["queue"]]
    assert capped.engine.status()[0].turned_away == len(lost) > 150


def test_loss_catches_more_money_and_counts_each_currency_in_its_own_average():
    def caught(order):
        random = np.random.default_rng(0)
        rows = [
            row
            | {"signals": {"risk": risk}, "fraud": bool(random.random() < (0.5 if risk > 0.9 else 0.01))}
            | ({"currency": "JPY", "amount": 150 * row["amount"]} if n % 2 else {})
            for n, (row, risk) in enumerate(zip(days(15), random.random(15_000).tolist(), strict=True))
        ]
        harness = Harness(
            "labels.coverage=all", "features.signals=risk", "review.per_day=30", f"review.order={order}"
        )
        return [
            row for row, each in zip(rows, harness.live(rows), strict=True) if each["alert"] and row["fraud"]
        ]

    by_loss, by_probability = caught("loss"), caught("probability")
    money = [
        sum(row["amount"] / (150 if "currency" in row else 1) for row in rows)
        for rows in (by_loss, by_probability)
    ]
    assert money[0] > 1.3 * money[1]
    assert np.mean(["currency" in row for row in by_loss]) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    "setting",
    [
        "review.certain=0.3",
        "review.order=loss",
        "review.per_day=150",
        "review.per_day=150 review.order=loss",
        "flags",
    ],
)
def test_propensities_are_true_chances_and_the_fit_stays_unbiased(setting):
    rows = [row | {"flagged": row["rule"] and setting == "flags"} for row in days(30)]
    own = [] if setting == "flags" else setting.split()
    decisions = reviewed(Harness("review.share=0.05", "review.sample=0.1", *own), rows)
    chance, wanted = np.array([each["propensity"] for each in decisions]), asked(decisions)
    assert not wanted[chance == 0].any()
    assert np.sum(1 / chance[wanted]) == pytest.approx(np.count_nonzero(chance), rel=0.07)
    predicted = sum(each["probability"] for each in decisions[10_000:])
    assert predicted == pytest.approx(sum(row["fraud"] for row in rows[10_000:]), rel=0.15)


def test_flagged_rows_do_not_outweigh_those_that_had_no_chance():
    """Every other day is made one on which only flags were reviewed."""
    rows = [row | {"flagged": row["rule"]} for row in days(25)]
    harness = Harness("review.per_day=200", "review.share=0.01", "review.sample=0.1", "ranker.enabled=false")
    reviewed(harness, rows)
    before = harness.fits[-1]["prevalence"]
    store = harness.tenant.decisions.rows
    closed = (np.arange(len(store)) // 1000 % 2 == 0) & (np.array([not row["rule"] for row in rows]))
    store["no_room"][closed], store["alert"][closed], store["sampled"][closed], store["label"][closed] = (
        True,
        0,
        False,
        0,
    )
    harness.refit(["acme"])
    assert harness.fits[-1]["prevalence"] == pytest.approx(before, rel=0.12)
    assert harness.fits[-1]["prevalence"] != before


@pytest.mark.parametrize("judged", [False, True])
def test_an_explanation_says_how_far_below_the_line_and_why(judged):
    harness = Harness("labels.coverage=all", "review.share=0.03")
    (harness.live if judged else harness.send)(stream(5000))
    harness.engine.watch |= {("acme", "t5000"), ("acme", "t5001")}
    harness.send(
        [row | {"amount": amount} for row, amount in zip(stream(2, first=5000), (20, 900), strict=True)]
    )
    low, high = sorted(harness.engine.watched, key=lambda each: each["transaction"]["id"])
    assert high["standing"] is None
    assert low["standing"]["above"] > 5 * low["standing"]["line"] > 0
    assert low["standing"]["ranking_needed"] > harness.decisions[-2]["ranking"]
    assert "amount" in low["standing"]["held_down"][0]["feature"]
