import numpy as np
import pytest
from hypothesis import given
from scipy.special import expit

from tests.calibration.samples import judged
from worker.calibration.confidence_band import band, knots
from worker.calibration.drift import change_point, has_drifted
from worker.calibration.method_selection import Trial, fit_best, fit_method, trials
from worker.calibration.weighted_sample import WeightedSample


def timeline(score, productive, weight=None, cluster=None):
    weight = np.ones(len(score)) if weight is None else weight
    return WeightedSample(
        score, productive, weight, weight, np.arange(len(score)) if cluster is None else cluster
    )


def sample_of(score, *columns, **named):
    return timeline(score, *columns, **named).take(np.argsort(score))


@given(judged())
def test_ramps_rise_inside_the_unit_interval_and_keep_the_total(sample):
    score, productive, weight = sample
    curve = fit_method(sample_of(*sample), "isotonic")
    assert (curve.scores[0], curve.scores[-1]) == (0, 1)
    assert 0 < curve.probabilities[0] < curve.probabilities[-1] < 1
    assert (np.diff(curve.probabilities) > -1e-12).all()
    low, high = sample_of(*sample).targets
    assert curve(score) @ weight == pytest.approx(np.where(productive, high, low) @ weight)
    assert curve(score) @ weight == pytest.approx(productive @ weight, rel=0.05)


@given(judged())
def test_bounds_hold_the_curve_and_never_fall(sample):
    rows = sample_of(*sample)
    curve = fit_method(rows, "isotonic")
    scores = knots(rows, curve)
    low, high = band(rows, curve, scores)
    assert (np.diff([0 * low, low, curve(scores), high, 0 * low + 1], axis=0) >= 0).all()
    assert (np.diff([low, high]) > -1e-12).all()


@pytest.mark.parametrize(
    "score", [np.linspace(0, 1, 100), np.repeat([0.0, 1.0], 50), np.zeros(100), np.ones(100)]
)
def test_separate_classes_and_tied_scores_are_never_certain(score):
    p = fit_method(sample_of(score, np.arange(100) >= 50), "isotonic")(np.linspace(0, 1, 50))
    assert ((p > 0) & (p < 1)).all()


def test_repeating_each_row_in_its_cluster_does_not_narrow_the_bounds():
    rng = np.random.default_rng(0)
    score = rng.random(2000)
    once = sample_of(score, rng.random(2000) < score)
    curve, at = fit_method(once, "platt"), np.linspace(0.2, 0.8, 20)
    plain, repeated = (
        np.diff(band(s, curve, at), axis=0).mean() for s in (once, once.take(np.arange(2000).repeat(9)))
    )
    assert repeated > 0.9 * plain


@pytest.mark.parametrize(
    ("method", "truth"),
    [
        ("platt", lambda s: expit(12 * s - 8)),
        ("logit", lambda s: s**0.7 / (s**0.7 + (1 - s) ** 0.7)),
        ("isotonic", lambda s: np.where(s > 0.8, 0.7, 0.05)),
    ],
)
def test_the_method_that_suits_the_truth_wins_on_held_out_rows(method, truth):
    rng = np.random.default_rng(1)
    score = rng.random(20_000)
    rows = sample_of(score, rng.random(len(score)) < truth(score))
    assert fit_best(rows, trials(rows, rng.random(len(score)) < 0.5)).method == method


def test_a_sigmoid_that_misses_a_plateau_is_passed_over_even_if_it_won():
    rng = np.random.default_rng(0)
    score = rng.random(50_000)
    rows = sample_of(score, rng.random(len(score)) < 0.002 + 0.99 * expit(20 * score - 16))
    assert fit_best(rows, [Trial("platt", 0.1, 0.1), Trial("isotonic", 0.2, 0.2)]).method == "isotonic"


def stream(seed, factor):
    rng = np.random.default_rng(seed)
    p = rng.uniform(0, 0.1, 20_000)
    return timeline(p, rng.random(len(p)) < p * np.where(np.arange(len(p)) < 15_000, 1, factor))


def test_a_steady_stream_shows_no_drift_and_no_change():
    assert not any(
        has_drifted(stream(seed, 1)) or change_point(stream(seed, 1), 19_000, 0.1, 19_000)
        for seed in range(30)
    )


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_a_change_of_rate_is_flagged_and_dated(factor):
    assert has_drifted(stream(0, factor))
    assert change_point(stream(0, factor), 19_000, 0.1, 19_000) == pytest.approx(15_000, abs=500)


def test_drift_is_unknown_on_few_events():
    assert has_drifted(stream(0, 1).take(slice(100))) is None


def test_a_slow_slide_halves_the_rows_only_where_that_is_worth_the_noise():
    rng, p = np.random.default_rng(0), np.full(100_000, 0.05)
    sliding = timeline(p, rng.random(len(p)) < p * np.linspace(0.88, 1.12, len(p)))
    assert change_point(sliding, 90_000, 0.02, 90_000) == pytest.approx(50_000, abs=2)
    assert change_point(sliding, 90_000, 0.2, 90_000) == 0


@pytest.mark.parametrize("method", ["isotonic", "platt", "logit"])
def test_a_sample_without_an_event_is_not_taken_to_show_that_there_are_none(method):
    score = np.linspace(0.01, 0.99, 1000)
    alert = score > 0.5
    curve = fit_method(
        sample_of(score, alert & (np.arange(1000) % 2 == 0), np.where(alert, 1.0, 200.0)), method
    )
    assert curve(score[~alert]).mean() > 5e-5
