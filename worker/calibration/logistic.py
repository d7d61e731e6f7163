"""Platt's fit, on the score or on its logit, by Newton's method."""

from typing import Literal

import numpy as np

from worker.calibration.curve import SIX_PLACES, Curve, Limits, Method, logit
from worker.calibration.refusal import Refusal
from worker.calibration.score_bins import ScoreBins
from worker.numeric import Array

Smoothing = Literal["rows", "weights", "none"]

_ITERATIONS = 100
_ROUGH_BINS = 8192


def platt_targets(productive: float, unproductive: float) -> tuple[float, float]:
    """Each class's target, moved from 0 or 1 by what one more row of each class would do."""
    return 1 / (unproductive + 2), (productive + 1) / (productive + 2)


def logistic(
    bins: ScoreBins, method: Method, targets: tuple[float, float], limits: Limits = SIX_PLACES
) -> Curve:
    """The likeliest sigmoid, to six places, when unproductive and productive rows count as `targets`.

    With targets of 0 and 1, classes that do not overlap have no finite fit.
    """
    low, high = targets

    def solve(bins: ScoreBins, start: Array | None) -> Array:
        x = logit(bins.centroid, limits) if method == "logit" else bins.centroid
        return _newton(x, (high - low) * bins.positive + low * bins.weight, bins.weight, start)

    start = None
    if len(bins) > 8 * _ROUGH_BINS and low > 0:
        # The steps that are far from the answer need few points.
        start = solve(bins.merged(np.arange(0, len(bins), len(bins) // _ROUGH_BINS)), None)
    slope, intercept = (round(float(value), 6) + 0.0 for value in solve(bins, start))
    if slope < 0:
        raise Refusal("reversed", f"the {method} fit gives higher scores lower probabilities")
    return Curve(method, slope=slope, intercept=intercept, limits=limits)


def _newton(x: Array, target: Array, weight: Array, start: Array | None) -> Array:
    """The slope and intercept, for ascending `x`."""
    flat = np.array([0.0, np.log(target.sum() / (weight - target).sum())])
    if x[0] == x[-1]:
        return flat
    at, step, best = flat if start is None else start, np.zeros(2), np.inf
    for _ in range(_ITERATIONS):
        loss, newton = _loss_and_step(at + step, x, target, weight)
        if not loss <= best * (1 + 1e-12):
            step /= 2
            continue
        if not np.isfinite(newton).all():
            break
        at, step, best = at + step, newton, loss
        # Each step squares the error, so the last one need not be checked.
        if np.abs(step[0] * x[[0, -1]] + step[1]).max() < 1e-5:
            answer: Array = at + step
            return answer
    raise Refusal("not_converged", "the logistic fit did not settle, as when the classes do not overlap")


def _loss_and_step(at: Array, x: Array, target: Array, weight: Array) -> tuple[float, Array]:
    z = at[0] * x + at[1]
    with np.errstate(all="ignore"):
        odds = np.exp(-np.abs(z))  # of the less likely class, so it cannot overflow
        less = odds / (1 + odds)
        # Kept apart by sign, so that nothing cancels where the fit is nearly certain.
        surprise = np.where(z > 0, target - weight, target)
        loss = _dot(weight, np.log1p(odds)) - _dot(surprise, z)
        residual = surprise + np.where(z > 0, less, -less) * weight
        curvature = weight * less * (1 - less)
        total = curvature.sum()
        centre = _dot(curvature, x) / total
        offset = x - centre
        slope = _dot(residual, offset) / _dot(curvature * offset, offset)
        return loss, np.array([slope, residual.sum() / total - slope * centre])


def _dot(a: Array, b: Array) -> np.float64:
    # Not BLAS, whose threads would compete with scoring.
    return np.float64(np.einsum("i,i", a, b))
