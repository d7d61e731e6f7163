"""The least-squares non-decreasing fit, by pooling adjacent violators."""

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.calibration.curve import Curve
from worker.calibration.score_bins import ScoreBins, run_starts
from worker.numeric import Array, kernel

MAX_KNOTS = 4096


@kernel
def block_starts(positive: Array, weight: Array) -> Array:
    """The first bin of each block, given one sum of each kind a bin. Equal neighbours stay apart."""
    starts, hits, totals = np.empty(len(weight), np.int64), np.empty(len(weight)), np.empty(len(weight))
    blocks = 0
    for at in range(len(weight)):
        start, hit, total = at, positive[at], weight[at]
        while blocks and hits[blocks - 1] * total > hit * totals[blocks - 1]:
            blocks -= 1
            start, hit, total = starts[blocks], hit + hits[blocks], total + totals[blocks]
        starts[blocks], hits[blocks], totals[blocks] = start, hit, total
        blocks += 1
    return starts[:blocks]


def isotonic_regression(score: ArrayLike, productive: ArrayLike, weight: ArrayLike | None = None) -> Array:
    """Each row's fitted value: the productive share of its block. Rows of one score share a block.

    >>> isotonic_regression([0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1], weight=[1, 1, 3, 1]).tolist()
    [0.0, 0.25, 0.25, 1.0]
    """
    scores, labels, weights = checks.binary(score, productive, weight, "scores")
    checks.require_rows(scores)
    bins = ScoreBins.of(scores, labels, weights)
    blocks = bins.merged(block_starts(bins.positive, bins.weight))
    fitted: Array = blocks.share[np.searchsorted(blocks.last, scores)]
    return fitted


def rising_ratio(score: Array, numerator: Array, denominator: Array) -> Array:
    """For each row, the ratio of the two sums over its block, where blocks make it rise with the score."""
    order = np.argsort(score)
    ties = run_starts(score[order])
    sums = np.add.reduceat([numerator[order], denominator[order]], ties, axis=1)
    starts = block_starts(*sums)
    above, below = np.add.reduceat(sums, starts, axis=1)
    return np.asarray((above / below)[np.searchsorted(score[order[ties[starts]]], score, "right") - 1])


def through_centroids(bins: ScoreBins) -> Curve:
    """Straight lines between the blocks' centroids, to six digits."""
    blocks = bins.merged(block_starts(bins.positive, bins.weight))
    places = _six_digits(blocks.centroid)
    distinct = run_starts(places)
    score, share = places[distinct], _six_digits(blocks.merged(distinct).share)
    kept = _ends_of_runs(share)
    if kept.sum() > MAX_KNOTS:
        # Moves no probability by more than 1/2047, and bounds the size of a stored fit.
        kept = _ends_of_runs(np.floor(share * (MAX_KNOTS // 2 - 1)))
    return Curve("isotonic", tuple(score[kept].tolist()), tuple(share[kept].tolist()))


def _ends_of_runs(values: Array) -> Array:
    changes = values[1:] != values[:-1]
    ends: Array = np.append(True, changes) | np.append(changes, True)
    return ends


def _six_digits(values: Array) -> Array:
    """Counted from the nearer of 0 and 1, so that 1e-9 and 1e-7 stay apart, and 1 minus each too."""
    near = np.minimum(values, 1 - values)
    scale = 10 ** (6 + np.floor(-np.log10(np.maximum(near, 1e-300))))
    # Near 1 the scale can be finer than a double, and then there is nothing to round.
    return np.where(values * scale < 2**52, np.floor(values * scale + 0.5) / scale, values)
