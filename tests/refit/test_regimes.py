"""Each way that a tenant may send judgments, through the engine, on a stream whose truth is known."""

from collections import defaultdict
from functools import cache

import numpy as np
import orjson
import pytest
from scipy.special import expit

from tests.refit.test_build_fit import recipe
from worker.engine.entries import Judgments, Tick, Transactions
from worker.scorer.driver import Driver, new_engine
from worker.settings import EngineSettings
from worker.settings.duration import DAY, HOUR
from worker.wire.batch import (
    JUDGMENT,
    PRODUCTIVE,
    TRANSACTION,
    UNKNOWABLE,
    UNPRODUCTIVE,
    Batch,
    Origin,
)
from worker.wire.json_column import JsonColumn

START, DAYS, DAILY = 20_000 * DAY, 40, 2000
LATE = slice(25 * DAILY, None)
FIELDS = ("ranking", "probability", "alert", "sampled")


class Run:
    """Forty days in which larger amounts are likelier fraud.

    `judge(day, rng)` says how a day's decisions are judged, as (which, delay in days, source, label).
    """

    def __init__(self, judge, *, factor=lambda day: 1, **settings):
        defaults = {"ranker": {"enabled": False}, "review": {"share": 0.05, "sample": 0.1}}
        self.driver = Driver(new_engine(EngineSettings.from_dict(defaults | settings), b"s" * 32))
        self.decisions, self.fits, days, post = [], [], [], defaultdict(list)
        stream, reviewers = np.random.default_rng(1), np.random.default_rng(2)
        # Unjudged history lets the forest settle, so that only the judgments can make a fit wrong.
        for number in range(-DAYS, 0):
            self.driver.apply(Transactions(transactions(number, stream)[1], START, "requested"))
        for number in range(DAYS):
            day = self._decide(number, stream, factor(number))
            days.append(day)
            for which, delay, source, label in judge(day, reviewers):
                delays = np.broadcast_to(delay, DAILY) * DAY
                for row in np.flatnonzero(which):
                    time = day["time"][row] + int(delays[row]) + HOUR
                    judgment = (0, 0, 0, time, 1, np.broadcast_to(label, DAILY)[row], source == "outcome", 0)
                    post[(time - START) // DAY].append((str(number * DAILY + row), judgment))
            self._close(START + (number + 1) * DAY, post.pop(number, []))
        self.rows = {
            name: np.concatenate([day[name] for day in days]) for name in (*FIELDS, "truth", "fraud")
        }

    def _decide(self, number, rng, factor):
        size, batch = transactions(number, rng)
        rows = batch.rows
        (outputs,) = self.driver.apply(Transactions(batch, int(rows["time"][-1])))
        decisions = parsed(outputs.decisions)
        self.decisions += decisions
        day = {name: np.array([each[name] for each in decisions], float) for name in FIELDS}
        truth = factor * (0.015 + 0.3 * expit(3 * (size - 1.6)))
        fraud, alert, sampled = rng.random(DAILY) < truth, day["alert"] > 0, day["sampled"] > 0
        label = np.where(fraud, PRODUCTIVE, UNPRODUCTIVE)
        known = {"number": number, "time": rows["time"], "truth": truth, "fraud": fraud, "label": label}
        return day | known | {"alert": alert, "sampled": sampled, "requested": alert | sampled}

    def _close(self, now, judgments):
        if judgments:
            ids, rows = zip(*judgments, strict=True)
            batch = Batch(["t"], [Origin("test")], np.array(list(rows), JUDGMENT), {"id": JsonColumn.of(ids)})
            self.driver.apply(Judgments(batch, now))
        for outputs in self.driver.apply(Tick("refit", now, now, now)):
            self.fits += parsed(outputs.fits)

    def ratio(self, which=True, span=LATE):
        """Predicted over truly expected frauds. NaN if any of these rows has no probability."""
        chosen = np.broadcast_to(which, DAYS * DAILY)[span]
        return self.rows["probability"][span][chosen].sum() / self.rows["truth"][span][chosen].sum()

    def reasons(self, span):
        return {each["reason"] for each in self.decisions[span]}

    def assert_calibrated(self):
        assert self.ratio() == pytest.approx(1, abs=0.12)
        assert self.ratio(self.rows["alert"]) == pytest.approx(1, abs=0.12)


def transactions(number, rng):
    """One day's, with the logarithms of their sizes."""
    size, rows = rng.standard_normal(DAILY), np.zeros(DAILY, TRANSACTION)
    rows["time"] = START + number * DAY + np.arange(DAILY) * (DAY // DAILY)
    rows["amount"] = 50 * np.exp(size)
    texts = {
        "id": JsonColumn.of([str(number * DAILY + row) for row in range(DAILY)]),
        "account": JsonColumn.of(rng.integers(300, size=DAILY).tolist()),
    }
    return size, Batch(["t"], [Origin("test")], rows, texts)


def parsed(messages):
    return [orjson.loads(line) for line in bytes(messages.lines.data).splitlines()] if messages else []


def reviews(day, which=True, delay=1):
    return day["requested"] & which, delay, "review", day["label"]


def chargebacks(day, which=True, delay=3):
    return day["fraud"] & which, delay, "outcome", PRODUCTIVE


@cache
def diligent():
    return Run(lambda day, rng: [reviews(day)])


def test_alerts_and_the_sample_give_a_weighted_fit():
    run = diligent()
    run.assert_calibrated()
    fit = run.fits[-1]
    assert fit["prevalence"] == pytest.approx(run.rows["truth"].mean(), rel=0.12)
    assert fit["productive"] / fit["rows"] > 2 * fit["prevalence"]
    missed = 1 - run.rows["alert"][run.rows["fraud"]].mean()
    assert fit["missed"]["low"] < missed < fit["missed"]["high"]
    assert not any(fit["drift"] for fit in run.fits[10:])


def test_a_stranger_recomputes_published_decisions_from_their_fits():
    (digest, recompute), run = recipe(), diligent()
    fits = {digest(fit): fit for fit in run.fits if fit["fit"]}
    for decision in run.decisions[10 * DAILY :: 50]:
        expected = recompute(fits[decision["fit"]], decision["ranking"])
        assert decision["plausible"] == expected.pop("plausible")
        assert {field: decision[field] for field in expected} == pytest.approx(expected, rel=1e-6)


def test_complaints_about_other_transactions_do_not_bias_the_fit():
    run = Run(lambda day, rng: [reviews(day), chargebacks(day, ~day["requested"])])
    run.assert_calibrated()
    assert run.fits[-1]["rows"] <= (run.rows["alert"] | run.rows["sampled"]).sum()


@pytest.mark.parametrize("complaints", [None, "outcome", "review"])
def test_alerts_alone_give_no_probability_below_the_line(complaints):
    def judge(day, rng):
        complained = day["fraud"] & ~day["alert"] & bool(complaints)
        return [reviews(day, day["alert"]), (complained, 3, complaints, PRODUCTIVE)]

    run = Run(judge)
    alert, known = run.rows["alert"], ~np.isnan(run.rows["probability"])
    assert run.reasons(LATE) == {None, "no_evidence"}
    assert known[LATE][alert[LATE]].mean() > 0.95
    assert known[LATE][~alert[LATE]].mean() < 0.03
    assert run.ratio(known) == pytest.approx(1, abs=0.12)
    assert "below the alert line" in run.fits[-1]["support"]["why"]
    assert run.fits[-1]["missed"] is None


def test_weights_follow_an_answer_rate_that_falls_with_the_score():
    def judge(day, rng):
        place = np.argsort(np.argsort(day["ranking"])) / DAILY
        return [reviews(day, rng.random(DAILY) < 0.25 + 0.6 * place**2)]

    run = Run(judge)
    run.assert_calibrated()
    assert run.fits[-1]["answer_rate"] == pytest.approx(0.6, abs=0.05)
    assert run.fits[-1]["prevalence"] == pytest.approx(run.rows["truth"].mean(), rel=0.15)


def test_chargebacks_on_unanswered_requests_are_no_answers():
    def judge(day, rng):
        answered = rng.random(DAILY) < 0.5
        return [reviews(day, answered), chargebacks(day, ~answered)]

    run = Run(judge)
    run.assert_calibrated()
    assert run.fits[-1]["answer_rate"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("slow", [PRODUCTIVE, UNPRODUCTIVE])
@pytest.mark.parametrize("answered", [1, 0.8])
def test_half_judged_days_do_not_bias_the_fit(slow, answered):
    def judge(day, rng):
        delay = np.where(day["label"] == slow, rng.uniform(4, 12, DAILY), 0)
        return [reviews(day, rng.random(DAILY) < answered, delay)]

    run = Run(judge)
    run.assert_calibrated()
    early = ~np.isnan(run.rows["probability"])
    assert run.ratio(early, slice(None)) == pytest.approx(1, abs=0.15)


def test_under_full_coverage_silence_counts_once_mature_and_unknowable_never():
    def judge(day, rng):
        blocked = rng.random(DAILY) < 0.4
        return [chargebacks(day, ~blocked, rng.uniform(0, 9, DAILY)), (blocked, 0, "outcome", UNKNOWABLE)]

    run = Run(judge, labels={"coverage": "all", "maturity": "10d"})
    assert run.reasons(slice(10 * DAILY)) == {"no_fit"}
    assert "immature" in {fit["refused"] for fit in run.fits}
    assert run.reasons(slice(13 * DAILY, None)) == {None}
    run.assert_calibrated()


@pytest.mark.parametrize("source", ["outcome", "review"])
def test_chargebacks_alone_are_refused_naming_the_setting(source):
    run = Run(lambda day, rng: [(day["fraud"], 3, source, PRODUCTIVE)])
    assert run.reasons(slice(None)) == {"no_fit"}
    assert run.fits[-1]["refused"] == "only_productive"
    assert "labels.coverage=all" in run.fits[-1]["detail"]


def test_probabilities_go_stale_when_judgments_stop():
    run = Run(lambda day, rng: [reviews(day, day["number"] < 20)], calibration={"max_age": "10d"})
    assert run.reasons(slice(10 * DAILY, 29 * DAILY)) == {None}
    assert run.reasons(slice(33 * DAILY, None)) == {"stale"}


@pytest.mark.parametrize("coverage", ["requested", "all"])
def test_a_tripled_base_rate_is_flagged_and_followed(coverage):
    def judge(day, rng):
        return [(day["requested"] | (coverage == "all"), 1, "review", day["label"])]

    run = Run(judge, factor=lambda day: 3 if day >= 25 else 1, labels={"coverage": coverage})
    days = [(np.datetime64(fit["time"][:10]).astype(int) - START // DAY) for fit in run.fits if fit["drift"]]
    assert 26 <= min(day for day in days if day > 10) <= 28
    assert run.ratio(span=slice(30 * DAILY, None)) == pytest.approx(1, abs=0.12)
    assert run.fits[-1]["drift"] is False


def slowly(rng, median=6):
    return rng.lognormal(np.log(median), 0.7, DAILY).clip(max=89)


@pytest.mark.parametrize("reviewed", [False, True])
def test_reports_that_are_still_arriving_calibrate_by_exposure(reviewed):
    def judge(day, rng):
        return [chargebacks(day, delay=slowly(rng)), reviews(day, reviewed)]

    run = Run(judge, labels={"coverage": "all"})
    run.assert_calibrated()
    assert run.ratio(~np.isnan(run.rows["probability"]), slice(None)) == pytest.approx(1, abs=0.12)
    delays = run.fits[-1]["delays"]
    assert np.interp(6, delays["days"], delays["reported"]) == pytest.approx(0.5, abs=0.06)


def test_reports_too_slow_to_be_timed_give_no_probability():
    run = Run(lambda day, rng: [chargebacks(day, delay=slowly(rng, 45))], labels={"coverage": "all"})
    assert run.reasons(slice(None)) == {"no_fit"}
    assert run.fits[-1]["refused"] == "immature"


def test_a_share_of_reports_leaves_the_probability_true():
    def judge(day, rng):
        return [reviews(day), chargebacks(day, rng.random(DAILY) < 0.3, slowly(rng))]

    run = Run(judge, ranker={"enabled": True})
    assert run.ratio() == pytest.approx(1, abs=0.15)


def test_a_wave_at_the_start_is_forgotten():
    run = Run(lambda day, rng: [reviews(day)], factor=lambda day: 3 if day < 14 else 0.03)
    assert 0.5 < run.ratio(span=slice(33 * DAILY, None)) < 2


def test_sets_hold_productive_everywhere_while_the_sample_could_have_missed_it():
    run = Run(lambda day, rng: [reviews(day)], review={"share": 0.05, "sample": 0.001})
    first = next(fit for fit in run.fits if fit["fit"] and not fit["support"]["why"])
    assert first["sets"]["productive_from"] == 0
