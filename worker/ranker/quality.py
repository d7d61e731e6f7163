"""How good a ranking is. NaN ranks last, and tied rows count together."""

import numpy as np
from numpy.typing import ArrayLike

from worker.numeric import Array

_RESAMPLES = 100
_LEAST_SIGMAS = 4


class _Ordered:
    """Rows from the top of a ranking down."""

    def __init__(self, ranking: ArrayLike, productive: ArrayLike) -> None:
        values = np.nan_to_num(np.asarray(ranking, np.float64), nan=-np.finfo(float).max)
        self.order = np.argsort(-values)
        self.productive = np.asarray(productive, bool)[self.order]
        self.ends = np.flatnonzero(np.append(np.diff(values[self.order]) != 0, True))

    def curve(self, weight: ArrayLike) -> tuple[Array, Array]:
        weights = np.broadcast_to(np.asarray(weight, np.float64), self.order.shape)[self.order]
        caught = np.cumsum(weights * self.productive)[self.ends]
        return caught / np.cumsum(weights)[self.ends], caught / caught[-1]

    def sigmas_above_chance(self) -> float:
        """The Mann-Whitney statistic, standardised."""
        sizes = np.diff(self.ends, prepend=-1)
        places = np.repeat(self.ends - (sizes - 1) / 2, sizes)
        rows, hits = len(places), int(self.productive.sum())
        lead = hits * (rows - 1) / 2 - places[self.productive].sum()
        return float(lead / np.sqrt(max(hits * (rows - hits) * (rows + 1) / 12, 1)))

    def area(self, weight: ArrayLike) -> float:
        precision, recall = self.curve(weight)
        return float((precision * np.diff(recall, prepend=0)).sum())


def precision_recall(
    ranking: ArrayLike, productive: ArrayLike, weight: ArrayLike = 1.0
) -> tuple[Array, Array]:
    """Precision and recall at each distinct ranking, from the top. At least one row must be productive."""
    return _Ordered(ranking, productive).curve(weight)


def average_precision(ranking: ArrayLike, productive: ArrayLike, weight: ArrayLike = 1.0) -> float | None:
    """None where no row is productive.

    >>> average_precision([0.9, 0.8, 0.1, 0.0], [True, False, False, True])
    0.75
    """
    return _Ordered(ranking, productive).area(weight) if np.any(productive) else None


def surely_better(ranking: Array, rival: Array, productive: Array, weight: Array) -> bool:
    """Whether `ranking` is well above chance, and beats `rival` in each of a hundred bootstrap resamples."""
    ours, theirs = _Ordered(ranking, productive), _Ordered(rival, productive)
    if ours.sigmas_above_chance() < _LEAST_SIGMAS:
        return False
    random = np.random.default_rng(0)
    resamples = (weight * random.exponential(size=len(weight)) for _ in range(_RESAMPLES))
    return all(ours.area(weights) > theirs.area(weights) for weights in resamples)
