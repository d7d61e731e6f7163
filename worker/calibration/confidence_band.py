"""Bounds along a fitted curve, from the rows near each score."""

import numpy as np

from worker.calibration.bounds import clopper_pearson
from worker.calibration.curve import Curve, logit
from worker.calibration.weighted_sample import WeightedSample, plain_rows
from worker.numeric import Array

_KNOTS = 40
_LIMITS = (1e-12, 1 - 1e-12)
_REACHES = np.unique(np.rint(1.5 ** np.arange(20))).astype(np.int64)
"""The sizes of window to choose from, in bins."""
_TRUST = 0.6
"""How much of the curve's rise across a window is taken as true. At 0 the bounds are needlessly wide."""


def knots(sample: WeightedSample, curve: Curve) -> Array:
    """Scores from 0 to 1, close together wherever rows are dense or the curve is steep."""
    bins = sample.bins
    measures = (np.cumsum(bins.weight), np.arange(len(bins)), logit(curve(bins.first)))
    progress = np.sum([(each - each[0]) / (each[-1] - each[0] or 1) for each in measures], axis=0)
    chosen = np.searchsorted(progress, np.linspace(0, progress[-1], _KNOTS)).clip(max=len(bins) - 1)
    return np.unique(np.concatenate([[0, 1], bins.first[chosen], curve.scores]))


def band(sample: WeightedSample, curve: Curve, scores: Array) -> tuple[Array, Array]:
    """95% bounds on the productive share at each of `scores`.

    The share rises with the score, so rows at and below a score bound it from below, and rows at and above
    it from above, even where the curve's shape is wrong. The curve chooses how far to reach.
    """
    bins = sample.bins
    columns = np.array([bins.weight, bins.weight * curve(bins.centroid), bins.positive, *sample.squares])
    running = np.cumsum(np.pad(columns, ((0, 0), (1, 0))), axis=1)
    rows, fitted = np.append(sample.starts, len(sample)), curve(sample.score)
    at = np.searchsorted(bins.last, scores).clip(max=len(bins) - 1)[:, None]
    probability = curve(scores)

    def bound(side: int, starts: Array, stops: Array) -> Array:
        starts, stops = np.broadcast_arrays(starts.clip(min=0), stops.clip(max=len(bins)))
        # Beside heavy rows a light window can cancel to nothing, yet it holds at least its first bin.
        sums = np.maximum(running[:, stops] - running[:, starts], columns[:, starts])
        expected, observed = np.minimum(sums[1:3] / sums[0], 1)
        size = plain_rows(expected, sums[0], sums[3:])
        # Wilson's bound on the expected share: choosing by the observed one would favour lucky windows.
        wilson = expected + 2 / size + side * 2 * np.sqrt((expected * (1 - expected) + 1 / size) / size)
        best = np.arange(len(scores)), np.argmin(side * wilson / (1 + 4 / size), axis=1)
        size = size[best] / sample.clustering(fitted, rows[starts[best]], rows[stops[best]])
        limit = clopper_pearson(observed[best] * size, size)[side > 0]
        shift = np.exp(_TRUST * (logit(probability, _LIMITS) - logit(expected[best], _LIMITS)))
        return np.asarray(limit * shift / (1 - limit + limit * shift))

    low, high = bound(-1, at + 1 - _REACHES, at + 1), bound(1, at, at + _REACHES)
    low[scores < bins.first[0]], high[scores > bins.last[-1]] = 0, 1
    # Widened where they would fall as the score rises.
    low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
    return np.minimum(low, probability), np.maximum(high, probability)
