import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

from tests.calibration.samples import judged
from worker.calibration import (
    RARE_EDGES,
    CalibrationError,
    CalibrationMonitor,
    TemperatureScaling,
    brier_score,
    clopper_pearson,
    expected_calibration_error,
    max_calibration_error,
    reliability,
)


@given(judged())
def test_brier_agrees_with_scikit_learn(sample):
    p, y, w = sample
    assert brier_score(p, y, w) == pytest.approx(brier_score_loss(y, p, sample_weight=w))
    assert brier_score(np.column_stack([1 - p, p]), y, w) == pytest.approx(2 * brier_score(p, y, w))


@given(judged())
def test_reliability_agrees_with_scikit_learn_on_repeated_rows(sample):
    p, y, _ = sample
    times = np.arange(len(p)) % 4 + 1
    observed, predicted = calibration_curve(y.repeat(times), p.repeat(times), n_bins=7)
    filled = [each for each in reliability(p, y, times, bins=7) if each.rows]
    assert [each.predicted for each in filled] == pytest.approx(predicted)
    assert [each.observed for each in filled] == pytest.approx(observed)
    gaps = np.abs(observed - predicted)
    assert max_calibration_error(p, y, times, bins=7) == pytest.approx(gaps.max())
    expected = np.average(gaps, weights=[each.weight for each in filled])
    assert expected_calibration_error(p, y, times, bins=7) == pytest.approx(expected)


def test_rare_edges_show_an_error_that_equal_widths_hide():
    backwards = [0.001, 0.001, 0.05, 0.05], [1, 0, 1, 0], [50, 950, 1, 999]
    assert expected_calibration_error(*backwards) == pytest.approx(0)
    assert expected_calibration_error(*backwards, bins=RARE_EDGES) == pytest.approx(0.049)


@pytest.mark.parametrize("bins", [0, -3, [0, 0.5], [0, 0.6, 0.4, 1]])
def test_bad_bins_are_refused(bins):
    with pytest.raises(CalibrationError, match="bins"):
        reliability([0.5], [1], bins=bins)


@pytest.mark.parametrize("measure", [brier_score, expected_calibration_error, max_calibration_error])
@pytest.mark.parametrize("sample", [([], []), ([np.nan], [1])])
def test_no_rows_or_nan_is_an_error_and_never_a_perfect_score(measure, sample):
    with pytest.raises(CalibrationError):
        measure(*sample)


@given(st.integers(0, 300), st.integers(0, 100_000), st.sampled_from([0.01, 0.05, 0.3]))
def test_bounds_agree_with_scipy(hits, misses, alpha):
    expected = binomtest(hits, hits + misses).proportion_ci(1 - alpha) if hits + misses else (0, 1)
    assert clopper_pearson(hits, hits + misses, alpha) == pytest.approx(tuple(expected), abs=1e-9)


@pytest.mark.parametrize("arguments", [(3, 2), (-1, 2), (np.nan, 2), (1, 2, 0)])
def test_impossible_counts_are_refused(arguments):
    with pytest.raises(CalibrationError):
        clopper_pearson(*arguments)


def test_temperature_undoes_overconfidence_in_any_number_of_classes():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scaling = TemperatureScaling.fit(softmax(2.5 * logits, axis=1), labels)
    assert scaling.temperature == pytest.approx(2.5, rel=0.03)
    assert scaling(softmax(2.5 * logits, axis=1)) == pytest.approx(softmax(logits, axis=1), abs=0.02)


def test_temperature_keeps_tiny_probabilities_apart_and_0_at_0():
    scaled = TemperatureScaling(2)([0, 1e-40, 1e-20, 1e-14])[:, 1]
    assert scaled == pytest.approx([0, 1e-20, 1e-10, 1e-7], rel=1e-6, abs=0)
    rows, labels = [[0.9, 0.1]] * 4, [0, 0, 0, 1]
    assert TemperatureScaling.fit([*rows, [1, 0]], [*labels, 1]) == TemperatureScaling.fit(rows, labels)
    rare = TemperatureScaling.fit([1e-20] * 2, [0, 1], weight=[1e4, 1])
    assert rare.temperature == pytest.approx(5, rel=1e-3)


@given(judged(), st.integers(0, 20))
def test_the_monitor_gives_the_same_however_rows_are_batched(sample, cut):
    monitor = CalibrationMonitor()
    assert monitor.error() is None
    monitor.update(*(column[:cut] for column in sample))
    monitor.update(*(column[cut:] for column in sample))
    assert monitor.error() == pytest.approx(expected_calibration_error(*sample, bins=RARE_EDGES))


def test_the_monitor_compares_with_the_mean_prediction_and_not_the_centre():
    monitor = CalibrationMonitor(bins=10)
    monitor.update([0.001, 0.001], [1, 0], [1, 999])
    assert monitor.error() == pytest.approx(0)


def test_one_heavy_row_does_not_narrow_the_monitors_bounds():
    monitor = CalibrationMonitor()
    monitor.update([0.02] * 21, [0] * 21, [10_000] + [1] * 20)
    assert monitor.estimate(0.02).share is None
    assert monitor.estimate(0.02).high > 0.9
