"""Fit a sample by each method, and choose among them on later rows."""

from contextlib import suppress
from itertools import takewhile

import numpy as np
from msgspec import Struct

from worker.calibration.curve import METHODS, Curve, Method
from worker.calibration.logistic import logistic
from worker.calibration.measures import RARE_EDGES, brier_score
from worker.calibration.refusal import MIN_CLASS, Refusal, require_floors
from worker.calibration.score_bins import run_starts
from worker.calibration.smoothed_isotonic import smoothed_isotonic
from worker.calibration.weighted_sample import WeightedSample, deviance, plain_rows
from worker.numeric import Array

_MISFIT = 9.0
"""A deviance of three standard errors."""


class Trial(Struct, frozen=True):
    """One method, fitted on the earlier judgments and measured on the later."""

    method: Method
    brier: float
    log_loss: float


def fit_method(sample: WeightedSample, method: Method) -> Curve:
    require_floors(len(sample), int(sample.productive.sum()))
    return (
        smoothed_isotonic(sample) if method == "isotonic" else logistic(sample.bins, method, sample.targets)
    )


def trials(sample: WeightedSample, later: Array) -> list[Trial]:
    """Each method that can be fitted without the `later` rows, best first; none if those are too few."""
    earlier, held = sample.take(~later), sample.take(later)
    if not MIN_CLASS <= held.productive.sum() <= len(held) - MIN_CLASS:
        return []
    results = []
    for method in METHODS:
        with suppress(Refusal):
            p = fit_method(earlier, method)(held.score).clip(1e-12, 1 - 1e-12)
            loss = -np.average(np.log(np.where(held.productive, p, 1 - p)), weights=held.weight)
            results.append(Trial(method, brier_score(p, held.productive, held.weight), float(loss)))
    # Not by Brier score, which hardly notices a small probability that is wrong tenfold.
    return sorted(results, key=lambda trial: trial.log_loss)


def fit_best(sample: WeightedSample, tried: list[Trial]) -> Curve:
    """By the best method that is neither refused nor plainly wrong, as isotonic never is."""
    for trial in takewhile(lambda trial: trial.method != "isotonic", tried):
        with suppress(Refusal):
            if _suits(sample, curve := fit_method(sample, trial.method)):
                return curve
    return fit_method(sample, "isotonic")


def _suits(sample: WeightedSample, curve: Curve) -> bool:
    """Whether no bin of probability contradicts the curve. Held-out rows are too few to test its tails."""
    bins = sample.bins
    p = curve(bins.centroid)
    columns = [bins.weight, bins.positive, bins.weight * p, *sample.squares]
    sums = np.add.reduceat(columns, run_starts(np.searchsorted(RARE_EDGES, p)), axis=1)
    observed, expected = np.minimum(sums[1:3] / sums[0], 1)
    return bool(deviance(observed, expected, plain_rows(expected, sums[0], sums[3:])).max() < _MISFIT)
