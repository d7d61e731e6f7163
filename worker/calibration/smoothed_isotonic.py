"""An isotonic fit for rare events under heavy weights: few blocks, each a ramp that keeps its total."""

import numpy as np

from worker.calibration.curve import Curve
from worker.calibration.isotonic import block_starts
from worker.calibration.score_bins import ScoreBins
from worker.calibration.weighted_sample import WeightedSample, deviance, plain_rows
from worker.numeric import Array

_DISTINCT = 6.0
"""The deviance at which two neighbouring blocks are told apart: about 2.5 standard errors."""
_LEAST_TILT = 0.02


def smoothed_isotonic(sample: WeightedSample) -> Curve:
    """A curve from score 0 to 1 that rises throughout, and keeps each block's smoothed productive weight.

    Lines between centroids would not: where probability climbs steeply, they overstate it.
    """
    starts = _distinct_blocks(sample)
    blocks = sample.bins.merged(starts)
    low, high = sample.targets
    share, centre = low + (high - low) * blocks.share, blocks.centroid
    # The lesser of the slopes to the two neighbours cannot cross either's ramp.
    reach = np.maximum(np.diff(centre, prepend=0, append=1), 1e-9)
    slopes = np.diff(share, prepend=share[0] / 10, append=1 - (1 - share[-1]) / 10) / reach
    slope = np.minimum(slopes[:-1], slopes[1:])
    # An end block has one neighbour and may be a plateau, so its own rows say how far it tilts.
    for end in {0, len(blocks) - 1}:
        stop = starts[end + 1] if end + 1 < len(starts) else len(sample.bins)
        own = _trend(sample.bins, slice(starts[end], stop), centre[end])
        slope[end] = np.clip(own, _LEAST_TILT * slope[end], slope[end])

    edges = np.column_stack([blocks.first, blocks.last])
    edges[0, 0], edges[-1, 1] = 0, 1
    values = share[:, None] + slope[:, None] * (edges - centre[:, None])
    scores, once = np.unique(edges, return_index=True)
    return Curve("isotonic", tuple(scores.tolist()), tuple(values.ravel()[once].tolist()))


def _distinct_blocks(sample: WeightedSample) -> Array:
    """Isotonic blocks, with neighbours joined while chance could explain the step between them."""
    bins = sample.bins
    starts = block_starts(bins.positive, bins.weight)
    columns = np.array([bins.positive, bins.weight, *sample.squares])
    while len(starts) > 1:
        sums = np.add.reduceat(columns, starts, axis=1)
        share = sums[0] / sums[1]
        steps = _steps(share, sums)
        # Many at once, so long as no block joins both of its neighbours.
        around = np.concatenate([[np.inf], steps, [np.inf]])
        joined = (steps < _DISTINCT) & (steps < around[:-2]) & (steps <= around[2:])
        joined |= share[1:] <= share[:-1]
        if not joined.any():
            break
        starts = starts[np.append(True, ~joined)]
    return starts


def _steps(share: Array, sums: Array) -> Array:
    """The deviance that speaks for a step between each block and the next."""
    size = plain_rows(share, sums[1], sums[2:])
    sides, sizes = np.array([share[:-1], share[1:]]), np.array([size[:-1], size[1:]])
    return np.asarray(deviance(sides, np.average(sides, axis=0, weights=sizes), sizes).sum(axis=0))


def _trend(bins: ScoreBins, span: slice, centre: float) -> float:
    """The least-squares slope of the productive share over these bins."""
    offset = bins.centroid[span] - centre
    return float((offset * bins.positive[span]).sum() / max((offset**2 * bins.weight[span]).sum(), 1e-300))
