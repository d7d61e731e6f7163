"""Fit a survey by each method, and choose among them on later rows."""

from contextlib import suppress

import numpy as np
from msgspec import Struct

from worker.calibration.curve import METHODS, Curve, Method
from worker.calibration.logistic import logistic
from worker.calibration.measures import brier_score
from worker.calibration.ramps import ramps
from worker.calibration.refusal import MIN_CLASS, Refusal, require_floors
from worker.calibration.survey import Survey
from worker.numeric import Array


class Trial(Struct, frozen=True):
    """One method, fitted on the earlier judgments and measured on the later."""

    method: Method
    brier: float
    log_loss: float


def fit_survey(survey: Survey, method: Method) -> Curve:
    require_floors(len(survey), int(survey.productive.sum()))
    if method == "isotonic":
        return ramps(survey)
    pools = survey.pools
    # Smoothing by rows would invent events. The lightest row counts as one, whatever the weights' scale.
    positive, total = np.array([pools.positive.sum(), pools.weight.sum()]) / min(survey.weight.min(), 1)
    return logistic(pools, method, (positive, total - positive))


def trials(survey: Survey, later: Array) -> list[Trial]:
    """Each method that can be fitted without the `later` rows, best first; none if those are too few."""
    earlier, held = survey.take(~later), survey.take(later)
    if not MIN_CLASS <= held.productive.sum() <= len(held) - MIN_CLASS:
        return []
    results = []
    for method in METHODS:
        with suppress(Refusal):
            p = fit_survey(earlier, method)(held.score).clip(1e-12, 1 - 1e-12)
            loss = -np.average(np.log(np.where(held.productive, p, 1 - p)), weights=held.weight)
            results.append(Trial(method, brier_score(p, held.productive, held.weight), float(loss)))
    # Not by Brier score, which hardly notices a small probability that is wrong tenfold.
    return sorted(results, key=lambda trial: trial.log_loss)


def fit_best(survey: Survey, tried: list[Trial]) -> Curve:
    """By the best method that is not refused. Isotonic is the last resort, as it assumes least."""
    for trial in tried:
        with suppress(Refusal):
            return fit_survey(survey, trial.method)
    return fit_survey(survey, "isotonic")
