"""How well probabilities match what happened."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.calibration.refusal import CalibrationError
from worker.numeric import Array, arguments

RARE_EDGES = (0.0, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
"""Half decades. With bins of equal width, nearly every row of a rare event falls in the first."""

Bins = int | Sequence[float]


class Bin(Struct, frozen=True):
    """Probabilities from `start` up to `stop`. An empty bin has no means: they are null, never 0."""

    start: float
    stop: float
    rows: int
    weight: float
    predicted: float | None
    observed: float | None


class Tally:
    """Weighted sums for each bin of probability. `bins` is a count of equal widths, or edges from 0 to 1."""

    def __init__(self, bins: Bins) -> None:
        if isinstance(bins, int | np.integer):
            edges = np.arange(bins + 1) / max(bins, 1)
        else:
            edges = arguments.column(bins, "bins", error=CalibrationError)
        if len(edges) < 2 or edges[0] != 0 or edges[-1] != 1 or not np.all(edges[1:] > edges[:-1]):
            raise CalibrationError("bins must be a positive count, or edges that rise from 0 to 1")
        self.edges: Array = edges.astype(np.float64)
        self._sums = np.zeros((5, len(edges) - 1))
        self.rows, self.weight, self.predicted, self.observed, self.squares = self._sums

    def index(self, probability: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], probability, side="right")

    def add(self, probability: ArrayLike, productive: ArrayLike, weight: ArrayLike | None) -> "Tally":
        p, y, w = checks.binary(probability, productive, weight)
        index = self.index(p)
        self._sums += [np.bincount(index, each, len(self.rows)) for each in (None, w, w * p, w * y, w * w)]
        return self

    def bins(self) -> list[Bin]:
        edges = self.edges.tolist()
        return [
            Bin(start, stop, int(rows), weight, *((p / weight, y / weight) if rows else (None, None)))
            for start, stop, (rows, weight, p, y, _) in zip(
                edges, edges[1:], self._sums.T.tolist(), strict=False
            )
        ]

    def expected_error(self) -> float:
        checks.require_rows(self.rows.nonzero()[0])
        return float(np.abs(self.observed - self.predicted).sum() / self.weight.sum())

    def maximum_error(self) -> float:
        filled = self.rows.nonzero()[0]
        checks.require_rows(filled)
        return float((np.abs(self.observed - self.predicted)[filled] / self.weight[filled]).max())


def reliability(
    probability: ArrayLike, productive: ArrayLike, weight: ArrayLike | None = None, *, bins: Bins = 10
) -> list[Bin]:
    """The reliability curve: in each bin, the mean probability and the productive share.

    >>> for each in reliability([0.25, 0.25], [0, 1], weight=[3, 1], bins=2):
    ...     print(each.rows, each.predicted, each.observed)
    2 0.25 0.25
    0 None None
    """
    return Tally(bins).add(probability, productive, weight).bins()


def expected_calibration_error(
    probability: ArrayLike, productive: ArrayLike, weight: ArrayLike | None = None, *, bins: Bins = 10
) -> float:
    """The gap between predicted and observed, averaged over the bins by their weight.

    For a rare event pass `bins=RARE_EDGES`, or errors inside the first bin cancel unseen.

    >>> expected_calibration_error([0.25, 0.25, 0.75, 0.75], [0, 0, 0, 1], weight=[3, 3, 1, 1])
    0.25
    """
    return Tally(bins).add(probability, productive, weight).expected_error()


def max_calibration_error(
    probability: ArrayLike, productive: ArrayLike, weight: ArrayLike | None = None, *, bins: Bins = 10
) -> float:
    """The largest gap in any bin that holds a row. A bin of one row can set it.

    >>> max_calibration_error([0.25, 0.25, 0.75], [0, 1, 0])
    0.75
    """
    return Tally(bins).add(probability, productive, weight).maximum_error()


def brier_score(probability: ArrayLike, label: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The mean squared error. Given a column for each of several classes, it is summed over the classes.

    >>> brier_score([0.5, 1.0], [0, 1]), brier_score([[0.5, 0.5], [0.0, 1.0]], [0, 1])
    (0.125, 0.25)
    """
    probability = checks.unit(probability, "probabilities")
    if probability.shape[1:] in ((), (1,)):
        p, y, w = checks.binary(probability, label, weight)
        checks.require_rows(p)
        return float(np.average(np.square(p - y), weights=w))
    p, y, w = checks.multiclass(probability, label, weight)
    errors = np.square(p - (y[:, None] == np.arange(p.shape[1])))
    return float(np.average(errors.sum(axis=1), weights=w))
