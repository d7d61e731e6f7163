import numpy as np
import pytest

from bench.known_truth import evidence_of
from worker.calibration import Refusal
from worker.engine.state.layouts import BY_RANKING, HISTORY_UNCOVERED, NO_ALERT, REMEMBERED
from worker.refit.weighting import weigh
from worker.settings.duration import HOUR
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNKNOWABLE, UNPRODUCTIVE


@pytest.fixture
def rows():
    """Hourly requests, each answered at once. Every other is an alert, and a fifth are productive."""
    index, rows = np.arange(1000), np.zeros(1000, REMEMBERED)
    alert = index % 2 == 0
    rows["time"], rows["kept"], rows["weight"] = index * HOUR, 1, 1
    rows["alert"], rows["sampled"], rows["propensity"] = alert * BY_RANKING, ~alert, np.where(alert, 1, 0.125)
    rows["score"] = rows["ranking"] = (alert + np.random.default_rng(0).random(1000)) / 2
    rows["label"] = np.where(index % 5 == 0, PRODUCTIVE, UNPRODUCTIVE)
    return rows


def unanswer(rows, which):
    rows["label"][which], rows["delay"][which] = UNJUDGED, np.nan


def refusal(evidence):
    with pytest.raises(Refusal) as caught:
        weigh(evidence)
    return caught.value


def test_a_weight_undoes_sampling_and_thinning_and_keeps_the_judgments_own(rows):
    rows["kept"][1], rows["weight"][1] = 0.5, 3
    assert weigh(evidence_of(rows)).weight[:4].tolist() == [1, 48, 1, 8]
    assert weigh(evidence_of(rows, "all")).weight[:4].tolist() == [1, 6, 1, 1]


def test_complaints_uncovered_history_and_unscored_rows_never_calibrate(rows):
    rows["sampled"][1], rows["history"][2], rows["score"][3] = False, HISTORY_UNCOVERED, np.nan
    assert weigh(evidence_of(rows)).rows.tolist() == [0, *range(4, 1000)]


def test_answers_stand_for_the_unanswered_of_their_kind(rows):
    unanswer(rows, np.arange(1000) % 6 == 1)
    cohort = weigh(evidence_of(rows))
    assert cohort.weight[cohort.below_line].sum() == pytest.approx(500 * 8, rel=0.01)
    assert (cohort.weight[~cohort.below_line] == 1).all()
    assert cohort.answer_rate == pytest.approx(5 / 6, abs=0.01)


def test_a_small_share_of_many_requests_is_enough(rows):
    rows = np.sort(np.tile(rows, 5), order="time")
    unanswer(rows, np.random.default_rng(0).random(len(rows)) > 0.03)
    cohort = weigh(evidence_of(rows))
    assert not cohort.partial
    assert cohort.weight.sum() == pytest.approx(2500 * 9, rel=0.02)


def test_requests_from_before_reviewers_began_do_not_lower_the_answer_rate(rows):
    unanswer(rows, slice(960))
    assert weigh(evidence_of(rows)).answer_rate == 1


def test_a_few_complaints_sent_as_reviews_are_no_sample(rows):
    unanswer(rows, (rows["alert"] == NO_ALERT) & (np.arange(1000) % 50 != 5))
    cohort = weigh(evidence_of(rows))
    assert cohort.partial
    assert not cohort.below_line.any()


@pytest.mark.parametrize("slow", [PRODUCTIVE, UNPRODUCTIVE])
def test_half_judged_days_are_left_out(rows, slow):
    late = rows["label"] == slow
    rows["delay"][late] = 200 * 3600
    unanswer(rows, late & (rows["time"] >= 800 * HOUR))
    unanswer(rows, 3)
    cohort = weigh(evidence_of(rows))
    assert cohort.time[-1] / HOUR == pytest.approx(800, abs=3)


def test_a_wait_nearly_as_long_as_the_history_is_not_trusted(rows):
    late = rows["label"] == PRODUCTIVE
    rows["delay"][late] = 800 * 3600
    unanswer(rows, late & (rows["time"] >= 200 * HOUR))
    unanswer(rows, 3)
    assert refusal(evidence_of(rows)).cause == "immature"


def test_silence_counts_only_once_mature_and_never_for_the_unknowable(rows):
    unanswer(rows, rows["label"] == UNPRODUCTIVE)
    rows["label"][7] = UNKNOWABLE
    cohort = weigh(evidence_of(rows, "all", first_unjudged=HOUR, silent_before=500 * HOUR))
    assert cohort.rows.tolist() == [row for row in range(500) if row != 7]
    assert cohort.weight.sum() == pytest.approx(500)
    assert refusal(evidence_of(rows, "all", first_unjudged=HOUR)).cause == "immature"


def test_judgments_that_answer_nothing_are_refused_naming_the_coverage(rows):
    rows["delay"] = np.nan
    outcomes = refusal(evidence_of(rows))
    unanswer(rows, rows["label"] == UNPRODUCTIVE)
    chargebacks = refusal(evidence_of(rows))
    assert (outcomes.cause, chargebacks.cause) == ("unrequested", "only_productive")
    assert "labels.coverage=all" in outcomes.detail
    assert "labels.coverage=all" in chargebacks.detail


def test_no_evidence_is_too_few(rows):
    assert refusal(evidence_of(rows[:0])).cause == "too_few"
