import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from tests.calibration.samples import judged
from worker.calibration import (
    CalibrationError,
    Refusal,
    brier_score,
    calibrate,
    isotonic_regression,
    reliability,
)
from worker.calibration.curve import widest_limits
from worker.calibration.isotonic import MAX_KNOTS

SCORES = np.linspace(0, 1, 40)
LABELS = np.arange(40) % 10 < SCORES * 10


def cause(*arguments, **options):
    with pytest.raises(Refusal) as caught:
        calibrate(*arguments, **{"shape": "s"} | options)
    return caught.value.cause


@pytest.mark.parametrize("method", ["isotonic", "platt"])
def test_the_reference_answers_are_reproduced(shared, method):
    for case in json.loads((shared / "vectors/calibration.json").read_text()):
        sample, answer = (case["score"], case["productive"], case["weight"]), case[method]
        if "refused" in answer:
            assert cause(*sample, method=method) == (
                "too_few" if "too few" in answer["refused"] else "one_class"
            )
            continue
        fit = calibrate(*sample, shape="s", method=method)
        read = fit.under("s")
        assert read(case["at"]) == pytest.approx(answer["p"], abs=1e-5)
        assert (fit.rows, fit.productive) == (answer["rows"], answer["positive"])
        assert fit.brier == pytest.approx(answer["brier"], abs=1e-5)
        if method == "platt":
            assert (-read.curve.slope, -read.curve.intercept) == pytest.approx(
                (answer["a"], answer["b"]), abs=1e-5
            )
        for ours, theirs in zip(
            reliability(read(sample[0]), *sample[1:]), answer["reliability"], strict=True
        ):
            expected = theirs["rows"], theirs.get("predicted"), theirs.get("observed")
            assert (ours.rows, ours.predicted, ours.observed) == pytest.approx(expected, abs=1e-5)


@given(judged())
def test_isotonic_agrees_with_scikit_learn(sample):
    expected = IsotonicRegression().fit_transform(*sample[:2], sample_weight=sample[2])
    assert isotonic_regression(*sample) == pytest.approx(expected, abs=1e-7)


@given(judged())
def test_logit_agrees_with_scikit_learn(sample):
    score, productive, weight = sample
    x = logit(score.clip(*widest_limits(score)))[:, None]
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, productive, weight)
    if model.coef_[0, 0] < 0:
        assert cause(*sample, method="logit") == "reversed"
    else:
        read = calibrate(*sample, shape="s", method="logit").under("s")
        assert read(score) == pytest.approx(model.predict_proba(x)[:, 1], abs=1e-4)


@given(judged())
def test_the_order_of_rows_does_not_change_the_fit(sample):
    order = np.random.default_rng(0).permutation(len(sample[0]))
    assert calibrate(*sample, shape="s") == calibrate(*(column[order] for column in sample), shape="s")


@given(judged())
def test_the_map_never_falls_and_its_brier_score_is_its_own(sample):
    fit = calibrate(*sample, shape="s")
    assert (np.diff(fit.under("s")(np.linspace(0, 1, 500))) >= 0).all()
    assert fit.brier == pytest.approx(brier_score(fit.under("s")(sample[0]), *sample[1:]), abs=1e-7)


@pytest.mark.parametrize("method", ["isotonic", "platt", "logit"])
def test_a_weight_counts_as_repeated_rows(method):
    times = np.arange(40) % 3 + 1
    options = {"shape": "s", "method": method, "smoothing": "weights"}
    weighted = calibrate(SCORES, LABELS, times, **options).under("s")
    repeated = calibrate(SCORES.repeat(times), LABELS.repeat(times), **options).under("s")
    assert weighted(SCORES) == pytest.approx(repeated(SCORES), abs=1e-6)


@pytest.mark.parametrize("method", ["isotonic", "platt", "logit"])
@pytest.mark.parametrize(
    "pair", [(1e-9, 1e-7), (0, 1e-9), (0, 1e-6), (1e-60, 1e-50), (1 - 1e-7, 1 - 1e-9), (1 - 1e-9, 1)]
)
def test_scores_near_0_or_1_are_kept_apart(method, pair):
    productive = np.tile(np.arange(100), 2) < np.repeat([10, 80], 100)
    fit = calibrate(np.repeat(pair, 100), productive, shape="s", method=method, smoothing="none")
    assert fit.under("s")(pair) == pytest.approx([0.1, 0.8], abs=1e-4)


def test_logit_keeps_apart_scores_below_any_that_it_was_fitted_on():
    read = calibrate(SCORES[1:], LABELS[1:], shape="s", method="logit").under("s")
    assert (np.diff(read([0, 1e-30, 1e-9, 1e-7, 0.5])) > 0).all()


def test_a_share_below_a_millionth_is_not_rounded_to_0():
    weight = np.tile([1, 1e7], 10)
    read = calibrate([0.5] * 20, [1, 0] * 10, weight, shape="s").under("s")
    assert read(0.5) == pytest.approx(1e-7, rel=1e-4)


def test_smoothing_by_weights_invents_no_events():
    score, productive = np.linspace(0, 1, 100), np.isin(np.arange(100), [80, 85, 90, 95, 97, 99])
    weight = np.where(score < 0.8, 500, 1)
    totals = {
        by: calibrate(score, productive, weight, shape="s", method="platt", smoothing=by).under("s")(score)
        @ weight
        for by in ("rows", "weights")
    }
    assert totals["weights"] == pytest.approx(6, abs=0.5)
    assert totals["rows"] > 100


def test_the_digest_changes_with_shape_method_and_evidence():
    fits = [
        calibrate(SCORES, LABELS, shape="s"),
        calibrate(SCORES, LABELS, shape="t"),
        calibrate(SCORES, LABELS, shape="s", method="platt"),
        calibrate(SCORES, LABELS, 1 + LABELS, shape="s"),
    ]
    assert len({fit.digest for fit in fits}) == 4


def test_each_refusal_is_named():
    assert cause(SCORES[:19], LABELS[:19]) == cause([], []) == "too_few"
    assert cause(SCORES, SCORES > 0.9) == cause(SCORES, SCORES > 0.1) == "one_class"
    assert cause(SCORES, LABELS, method="magic") == "unknown_method"
    assert cause(SCORES, LABELS, shape="") == "no_shape"
    assert cause(SCORES, ~LABELS, method="platt") == "reversed"
    assert cause(SCORES, SCORES > 0.5, method="logit") == "not_converged"


@pytest.mark.parametrize(("live", "expected"), [("other", "shape_changed"), ("", "no_shape")])
def test_a_fit_cannot_be_read_under_another_shape(live, expected):
    with pytest.raises(Refusal, match=expected):
        calibrate(SCORES, LABELS, shape="s").under(live)


def test_rows_without_a_score_are_left_out():
    padded = calibrate([*SCORES, np.nan, np.inf], [*LABELS, True, True], shape="s")
    assert padded == calibrate(SCORES, LABELS, shape="s")


@pytest.mark.parametrize("method", ["isotonic", "platt", "logit"])
def test_equal_scores_give_the_base_rate(method):
    read = calibrate([0.5] * 100, [1] * 20 + [0] * 80, shape="s", method=method).under("s")
    assert read([0, 0.5, 1]) == pytest.approx([0.2] * 3, abs=0.002)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SCORES + 1, LABELS), "scores must lie"),
        ((SCORES, LABELS[1:]), "39 labels"),
        ((SCORES, LABELS * 2), "whole numbers"),
        ((SCORES, LABELS, SCORES), "weights must be positive"),
        ((SCORES, LABELS, np.full(40, np.nan)), "weights must be positive"),
        ((SCORES, LABELS, [1]), "1 weights"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(CalibrationError, match=message):
        calibrate(*arguments, shape="s")


def test_a_million_rows_of_distinct_shares_keep_few_knots():
    score = np.linspace(0.01, 0.99, 500_000)
    sample = np.tile(score, 2), np.arange(1_000_000) < 500_000, np.concatenate([score, 1 - score])
    read = calibrate(*sample, shape="s").under("s")
    assert len(read.curve.scores) <= MAX_KNOTS
    assert np.abs(read(score) - score).max() < 5e-4


def test_platt_finds_a_known_sigmoid_in_many_rows():
    rng = np.random.default_rng(0)
    score = rng.random(300_000)
    productive = rng.random(len(score)) < expit(9 * score - 8)
    curve = calibrate(score, productive, shape="s", method="platt").under("s").curve
    assert (curve.slope, curve.intercept) == pytest.approx((9, -8), abs=0.1)


def test_importing_the_package_does_not_load_special_functions():
    program = "import sys, worker.calibration; sys.exit('scipy.special' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
