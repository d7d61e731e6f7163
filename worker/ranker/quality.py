"""How good a ranking is. NaN ranks last, tied rows count together, and a row of no weight is left out."""

import numpy as np
from numpy.typing import ArrayLike

from worker.numeric import Array, arguments

_RESAMPLES = 100
_LEAST_SIGMAS = 4


def _checked(productive: ArrayLike, weight: ArrayLike | None, *rankings: ArrayLike) -> list[Array]:
    """The same as arrays, of the rows that have weight."""
    rows = len(arguments.column(rankings[0], "rankings"))
    weights = arguments.weights(weight, rows, zero=True)
    columns = [arguments.labels(productive, rows, 2).astype(bool), weights]
    columns += [arguments.column(ranking, "rankings", rows) for ranking in rankings]
    return columns if weights.all() else [column[weights > 0] for column in columns]


class _Ordered:
    """Rows from the top of a ranking down."""

    def __init__(self, ranking: Array, productive: Array) -> None:
        self.order = np.argsort(-ranking)  # it puts NaN last
        self.productive, values = productive[self.order], ranking[self.order]
        self.ends = np.flatnonzero(np.append((values[1:] != values[:-1]) & ~np.isnan(values[:-1]), True))

    def curve(self, weight: Array) -> tuple[Array, Array]:
        weights = weight[self.order]
        caught = np.cumsum(weights * self.productive)[self.ends]
        return caught / np.cumsum(weights)[self.ends], caught / caught[-1]

    def sigmas_above_chance(self) -> float:
        """The Mann-Whitney statistic, standardised."""
        sizes = np.diff(self.ends, prepend=-1)
        places = np.repeat(self.ends - (sizes - 1) / 2, sizes)
        rows, hits = len(places), int(self.productive.sum())
        lead = hits * (rows - 1) / 2 - places[self.productive].sum()
        return float(lead / np.sqrt(max(hits * (rows - hits) * (rows + 1) / 12, 1)))

    def area(self, weight: Array) -> float:
        precision, recall = self.curve(weight)
        return float((precision * np.diff(recall, prepend=0)).sum())


def precision_recall(
    ranking: ArrayLike, productive: ArrayLike, weight: ArrayLike = 1.0
) -> tuple[Array, Array]:
    """Precision and recall at each distinct ranking, from the top. At least one row must be productive."""
    labels, weights, values = _checked(productive, weight, ranking)
    if not labels.any():
        raise ValueError("no row is productive, so there is no recall")
    return _Ordered(values, labels).curve(weights)


def average_precision(ranking: ArrayLike, productive: ArrayLike, weight: ArrayLike = 1.0) -> float | None:
    """None where no row is productive.

    >>> average_precision([0.9, 0.8, 0.1, 0.0], [True, False, False, True])
    0.75
    """
    labels, weights, values = _checked(productive, weight, ranking)
    return _Ordered(values, labels).area(weights) if labels.any() else None


def surely_better(ranking: ArrayLike, rival: ArrayLike, productive: ArrayLike, weight: ArrayLike) -> bool:
    """Whether `ranking` is well above chance, and beats `rival` in each of a hundred bootstrap resamples."""
    labels, given, *rankings = _checked(productive, weight, ranking, rival)
    if not labels.any():
        return False
    ours, theirs = (_Ordered(values, labels) for values in rankings)
    if ours.sigmas_above_chance() < _LEAST_SIGMAS:
        return False
    random = np.random.default_rng(0)
    resamples = (given * random.exponential(size=len(given)) for _ in range(_RESAMPLES))
    return all(ours.area(weights) > theirs.area(weights) for weights in resamples)
