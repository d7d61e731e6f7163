"""Judged rows, sorted by score and summed into bins. Every fit works on these."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from worker.numeric import Array


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


@dataclass(frozen=True)
class ScoreBins:
    """Ascending ranges of score, from `first` to `last`, that do not overlap."""

    first: Array
    last: Array
    weight: Array
    positive: Array
    """The weight of the productive rows."""
    moment: Array
    """The sum of weight times score."""

    @classmethod
    def of(cls, score: Array, productive: Array, weight: Array) -> Self:
        """One bin for each distinct score, the same to the bit in whatever order the rows come."""
        score, weight, positive = _sorted(score + 0.0, productive, weight)  # -0.0 becomes 0.0
        starts = run_starts(score)
        if len(starts) < len(score):
            score = score[starts]
            weight, positive = np.add.reduceat(weight, starts), np.add.reduceat(positive, starts)
        return cls(score, score, weight, positive, score * weight)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def centroid(self) -> Array:
        centroid: Array = np.clip(self.moment / self.weight, self.first, self.last)
        return centroid

    @property
    def share(self) -> Array:
        share: Array = self.positive / self.weight
        return share

    def merged(self, starts: Array) -> "ScoreBins":
        """One bin from each start up to the next."""
        sums = (np.add.reduceat(column, starts) for column in (self.weight, self.positive, self.moment))
        return ScoreBins(self.first[starts], self.last[np.append(starts[1:], len(self)) - 1], *sums)


def _sorted(score: Array, productive: Array, weight: Array) -> tuple[Array, Array, Array]:
    """By score: the scores, the weights, and the weights again with 0 for unproductive rows."""
    heaviest = weight.max()
    if heaviest == weight.min():
        # The bits of a number that is not negative sort as it does, and sorting beats argsort threefold.
        keys = np.sort(score.view(np.int64) << 1 | productive)
        return (keys >> 1).view(np.float64), weight, (keys & 1) * heaviest
    # On a grid this coarse, sums of weights are exact, so their order cannot matter.
    grid = 2.0 ** (np.ceil(np.log2(heaviest * len(weight))) - 52)
    order = np.argsort(score)
    signed = (np.maximum(np.rint(weight / grid), 1) * np.where(productive, grid, -grid)).take(order)
    return score.take(order), np.abs(signed), np.maximum(signed, 0)
