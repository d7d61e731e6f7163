"""Fit a survey by each method, and choose among them on later rows."""

from contextlib import suppress
from itertools import takewhile

import numpy as np
from msgspec import Struct

from worker.calibration.curve import METHODS, Curve, Method
from worker.calibration.logistic import logistic
from worker.calibration.measures import RARE_EDGES, brier_score
from worker.calibration.pools import run_starts
from worker.calibration.ramps import ramps
from worker.calibration.refusal import MIN_CLASS, Refusal, require_floors
from worker.calibration.survey import Survey, deviance, plain_rows
from worker.numeric import Array

_MISFIT = 9.0
"""A deviance of three standard errors."""


class Trial(Struct, frozen=True):
    """One method, fitted on the earlier judgments and measured on the later."""

    method: Method
    brier: float
    log_loss: float


def fit_survey(survey: Survey, method: Method) -> Curve:
    require_floors(len(survey), int(survey.productive.sum()))
    return ramps(survey) if method == "isotonic" else logistic(survey.pools, method, survey.targets)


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
    """By the best method that is neither refused nor plainly wrong, as isotonic never is."""
    for trial in takewhile(lambda trial: trial.method != "isotonic", tried):
        with suppress(Refusal):
            if _suits(survey, curve := fit_survey(survey, trial.method)):
                return curve
    return fit_survey(survey, "isotonic")


def _suits(survey: Survey, curve: Curve) -> bool:
    """Whether no bin of probability contradicts the curve. Held-out rows are too few to test its tails."""
    pools = survey.pools
    p = curve(pools.centroid)
    columns = [pools.weight, pools.positive, pools.weight * p, *survey.squares]
    sums = np.add.reduceat(columns, run_starts(np.searchsorted(RARE_EDGES, p)), axis=1)
    observed, expected = np.minimum(sums[1:3] / sums[0], 1)
    return bool(deviance(observed, expected, plain_rows(expected, sums[0], sums[3:])).max() < _MISFIT)
