"""Sets of plausible classes that hold the true one a stated share of the time, class by class."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.calibration.refusal import CalibrationError
from worker.numeric import Array, arguments


def threshold(surprise: Array, weight: Array, alpha: float) -> float:
    """The ceil((n + 1)(1 - alpha))-th smallest of n, or infinity if there are too few.

    With weights, ranks are sums of weight, and n is their effective size.
    """
    if alpha >= 1:
        return -np.inf
    if not len(surprise):
        return np.inf
    order = np.argsort(surprise)
    ranks = np.cumsum(weight[order]) / np.average(weight, weights=weight)
    # The allowance keeps a product such as 10 * 0.9 from rounding up past a whole rank.
    index = np.searchsorted(ranks, (ranks[-1] + 1) * (1 - alpha) * (1 - 1e-12))
    return float(surprise[order[index]]) if index < len(ranks) else np.inf


def adapted(level: float, alpha: float, gamma: float, missed: Array, weight: Array) -> float:
    """The level after these judgments: each moves it by gamma * (alpha - miss), times its weight."""
    return level + gamma * float((weight * (alpha - missed)).sum())


@dataclass(frozen=True)
class ConformalSets:
    """Split conformal sets: a class is plausible when 1 - its probability is within its threshold.

    Each class has its own threshold, as one for all would be met by never naming a rare class. The
    guarantee needs rows that the model was not fitted on, and a future like them. A set can be empty.

    >>> p = np.linspace(0.05, 0.95, 19)
    >>> sets = ConformalSets.fit([*p**2, *p**0.5], [0] * 19 + [1] * 19, alpha=0.2)
    >>> sets([0.1, 0.5, 0.9]).tolist()
    [[True, False], [True, True], [False, True]]
    """

    thresholds: tuple[float, ...]

    @classmethod
    def fit(
        cls, probability: ArrayLike, label: ArrayLike, weight: ArrayLike | None = None, *, alpha: float = 0.1
    ) -> Self:
        p, y, w = checks.multiclass(probability, label, weight)
        alpha = checks.level(alpha)
        return cls(tuple(threshold(1 - p[y == k, k], w[y == k], alpha) for k in range(p.shape[1])))

    def __call__(self, probability: ArrayLike) -> Array:
        """Booleans of shape (rows, classes)."""
        plausible: Array = 1 - _table(probability, len(self.thresholds)) <= self.thresholds
        return plausible


class AdaptiveConformalSets:
    """Conformal sets that keep their coverage through a drift, by moving each class's level.

    It remembers the last `memory` judgments of each class. When judgments are late, keep `gamma` times the
    weight of a class still awaiting judgment under 1, or the level overshoots.

    >>> sets = AdaptiveConformalSets(alpha=0.1, gamma=0.05)
    >>> issued = sets([0.3])
    >>> issued.tolist()  # with no evidence, nothing is ruled out
    [[True, True]]
    >>> sets.update([0.3], [1], issued)
    >>> [round(level, 3) for level in sets.levels]
    [0.1, 0.105]
    """

    def __init__(
        self, classes: int = 2, *, alpha: float = 0.1, gamma: float = 0.005, memory: int = 2000
    ) -> None:
        classes = arguments.whole(classes, "classes", CalibrationError)
        memory = arguments.whole(memory, "memory", CalibrationError)
        gamma = arguments.number(gamma, "gamma", CalibrationError)
        if classes < 2 or memory < 1 or not 0 <= gamma <= 1:
            raise CalibrationError("classes must be 2 or more, memory 1 or more, and gamma in [0, 1]")
        self.alpha, self.gamma = checks.level(alpha), gamma
        self.levels = [self.alpha] * classes
        self._judged: list[deque[tuple[float, float]]] = [deque(maxlen=memory) for _ in range(classes)]
        self._thresholds = [np.inf] * classes

    def __call__(self, probability: ArrayLike) -> Array:
        """Booleans of shape (rows, classes). Keep them until the rows are judged."""
        return ConformalSets(tuple(self._thresholds))(probability)

    def update(
        self, probability: ArrayLike, label: ArrayLike, issued: ArrayLike, weight: ArrayLike | None = None
    ) -> None:
        """Learn from judged rows. Each is checked against the set `issued` for it, however long ago."""
        p, y, w = checks.multiclass(_table(probability, len(self.levels)), label, weight)
        sets = arguments.numbers(issued, "issued", CalibrationError)
        if sets.shape != p.shape or not np.isin(sets, (0, 1)).all():
            raise CalibrationError(f"issued must be of shape {p.shape}, and hold only booleans")
        for k in np.unique(y).tolist():
            own = y == k
            self.levels[k] = adapted(self.levels[k], self.alpha, self.gamma, sets[own, k] == 0, w[own])
            self._judged[k].extend(zip((1 - p[own, k]).tolist(), w[own].tolist(), strict=True))
            surprises, weights = np.array(self._judged[k]).T
            self._thresholds[k] = threshold(surprises, weights, self.levels[k])


def _table(probability: ArrayLike, classes: int) -> Array:
    table = checks.table(probability)
    if table.shape[1] != classes:
        raise CalibrationError(f"probabilities have {table.shape[1]} classes, and the sets have {classes}")
    return table
