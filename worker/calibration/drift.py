"""Tests for a change in the productive share, on a sample in order of time whose scores are probabilities."""

import numpy as np

from worker.calibration.weighted_sample import WeightedSample
from worker.numeric import Array

_MATERIAL = 0.2
"""The least change in log odds that matters, however sure it is."""
_SLIDE_ERRORS, _DRIFT_ERRORS, _CHANGE_ERRORS = 2.0, 3.5, 4.0
"""Standard errors. The last is highest because every row is tried as the point of change."""
_WINDOWS = (40, 150, 600)
"""How many of the latest productive rows to look back over."""


def latest(productive: Array, count: int) -> int:
    """The row from which on `count` rows are productive, or 0 if fewer are."""
    events = np.flatnonzero(productive)
    return int(events[-count - 1]) + 1 if len(events) > count else 0


def has_drifted(sample: WeightedSample) -> bool | None:
    """Whether the latest outcomes differ surely and materially from their probabilities; None on too few."""
    excess, information, variance = _from_each_row_on(sample)
    if max(sample.productive.sum(), information[0] ** 2 / variance[0]) < _WINDOWS[0] / 2:
        return None
    starts = np.array([latest(sample.productive, count) for count in _WINDOWS])
    variance = variance[starts] * sample.clustering(sample.score, starts, np.full(len(starts), len(sample)))
    noticeable = np.maximum(_DRIFT_ERRORS * np.sqrt(variance), _MATERIAL * information[starts])
    return bool((np.abs(excess[starts]) > noticeable).any())


def change_point(sample: WeightedSample, last: int, noise: float, last_middle: int) -> int:
    """The row, no later than `last`, from which on the productive share is unlike the earlier rows'; else 0.

    A slow slide has no such row. Then it is the middle one, if dropping the older half would remove more
    error than it adds to `noise`, the relative standard error of a fit on all the rows. It is no later
    than `last_middle`.
    """
    if last < 1:
        return 0
    excess, information, variance = _from_each_row_on(sample)
    effect = sample.clustering(sample.score, np.array([0]), np.array([len(sample)]))[0]
    rows = slice(1, last + 1)
    after = information[rows] / information[0]
    surplus = np.abs(excess[rows] - after * excess[0])
    spread = (1 - after) ** 2 * variance[rows] + after**2 * (variance[0] - variance[rows])
    # A change in the first few rows is not worth finding, and one row could fake it.
    errors = np.where(after < 0.95, surplus, 0) / np.sqrt(np.maximum(effect * spread, 1e-300))
    step = surplus / information[0] / np.maximum(after * (1 - after), 1e-9)
    sharpest, middle = int(errors.argmax()), int(np.abs(after[: max(last_middle, 1)] - 0.5).argmin())
    if errors[sharpest] > _CHANGE_ERRORS and step[sharpest] > _MATERIAL:
        return sharpest + 1
    slid = middle < last_middle and errors[middle] > _SLIDE_ERRORS and step[middle] > 2 * noise
    return middle + 1 if slid else 0


def odds_factor(sample: WeightedSample) -> float:
    """By how much the odds must be multiplied to predict the productive weight that there is."""
    factors = np.geomspace(1e-3, 1e3, 49)
    p, weight = sample.score, sample.weight
    predicted = [(weight * p * each / (1 - p + p * each)).sum() for each in factors]
    return float(np.exp(np.interp(weight[sample.productive].sum(), predicted, np.log(factors))))


def _from_each_row_on(sample: WeightedSample) -> Array:
    """Shape (3, rows): productive weight beyond the expected, its slope in log odds, and its variance."""
    p, weight = sample.score, sample.weight
    excess, information = weight * (sample.productive - p), weight * p * (1 - p)
    expected = information * ((1 - p) * sample.stake + p * weight)
    sums = np.cumsum(np.array([excess, information, expected, excess**2])[:, ::-1], axis=1)[:, ::-1]
    # Either variance alone is too small when the other class is the surprise.
    return np.array([sums[0], sums[1], np.maximum(sums[2], sums[3])])
