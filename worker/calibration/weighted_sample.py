"""Judged rows as a sample: drawn with unequal chances, and in clusters that move together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from worker.calibration.score_bins import ScoreBins, run_starts
from worker.numeric import Array, kernel

_MOST_BINS = 2048
_CLUSTER_SLOTS = 2**16
_PRIOR_ROWS, _MOST_PRIOR = 0.25, 0.05


@dataclass(frozen=True)
class WeightedSample:
    """One value a row in each column. Bins and windows need the rows in order of score."""

    score: Array
    productive: Array
    weight: Array
    stake: Array
    """The weight that the row would have were it productive: less, where only the others were thinned."""
    cluster: Array
    """A hash, the same for rows whose outcomes are linked."""

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Array | slice) -> Self:
        columns = (self.score, self.productive, self.weight, self.stake, self.cluster)
        return type(self)(*(column[rows] for column in columns))

    @cached_property
    def starts(self) -> Array:
        """Each bin's first row. Bins hold about equal numbers of rows, and never part a tie."""
        ties = run_starts(self.score)
        return ties[run_starts(ties * _MOST_BINS // len(self))]

    @cached_property
    def bins(self) -> ScoreBins:
        score, weight = self.score, self.weight
        return ScoreBins(score, score, weight, weight * self.productive, weight * score).merged(self.starts)

    @cached_property
    def squares(self) -> Array:
        """Shape (2, bins): sums of weight times stake, and of weight squared."""
        return np.add.reduceat([self.weight * self.stake, self.weight * self.weight], self.starts, axis=1)

    @cached_property
    def targets(self) -> tuple[float, float]:
        """What an unproductive and a productive row count as, in place of 0 and 1.

        A sample that holds no event has not shown that there are none. So each class lends the other a
        quarter of a row, but never more than a twentieth of what that one has.
        """
        positive, total = self.weight[self.productive].sum(), self.weight.sum()
        negative, typical = total - positive, self.squares[0].sum() / total
        low = min(_PRIOR_ROWS * typical, _MOST_PRIOR * min(positive, negative)) / negative
        high = 1 - min(_PRIOR_ROWS / self.productive.sum(), _MOST_PRIOR * negative / positive)
        return float(low), float(high)

    def clustering(self, probability: Array, starts: Array, stops: Array) -> Array:
        """For each window of rows, how many times clusters raise the variance of its productive share."""
        # Clusters that share a slot count as one, which adds noise and no bias.
        slots = (self.cluster % _CLUSTER_SLOTS).astype(np.int64)
        return _clustering(self.weight * (self.productive - probability), slots, starts, stops)


def plain_rows(share: Array, weight: Array, squares: Array) -> Array:
    """How many unweighted, independent rows would estimate this share as well.

    A rare class carries nearly all the variance, so its own weights count most, even where none was drawn.
    """
    size: Array = weight * weight / ((1 - share) * squares[0] + share * squares[1])
    return size


def deviance(observed: Array, expected: Array, rows: Array) -> Array:
    """Twice the log likelihood ratio of an observed share: about its standard errors off, squared."""
    p, q = np.clip([observed, np.broadcast_to(expected, observed.shape)], 1e-15, 1 - 1e-15)
    return np.asarray(2 * rows * (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))))


@kernel
def _clustering(residual: Array, slots: Array, starts: Array, stops: Array) -> Array:
    sums, effects = np.zeros(_CLUSTER_SLOTS), np.ones(len(starts))
    for window in range(len(starts)):
        apart = together = 0.0
        for row in range(starts[window], stops[window]):
            sums[slots[row]] += residual[row]
            apart += residual[row] ** 2
        for row in range(starts[window], stops[window]):
            together += sums[slots[row]] ** 2
            sums[slots[row]] = 0
        if together > apart:
            effects[window] = together / apart
    return effects
