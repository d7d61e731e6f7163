"""One temperature for any number of classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.numeric import Array


@dataclass(frozen=True)
class TemperatureScaling:
    """`softmax(log(p) / temperature)`: above 1 it softens, below 1 it sharpens.

    It never changes which class is likeliest, so it cannot repair a wrong base rate.

    >>> scaling = TemperatureScaling.fit([[0.9, 0.1]] * 2, [0, 1], weight=[3, 1])
    >>> round(scaling.temperature, 3), scaling([[0.9, 0.1]]).round(3).tolist()
    (2.0, [[0.75, 0.25]])
    """

    temperature: float

    @classmethod
    def fit(cls, probability: ArrayLike, label: ArrayLike, weight: ArrayLike | None = None) -> Self:
        """The likeliest temperature between e^-3 and e^3."""
        from scipy.optimize import minimize_scalar

        p, y, w = checks.multiclass(probability, label, weight)

        def loss(log_temperature: float) -> float:
            logs = _log_scaled(p, np.exp(log_temperature))
            return -float(np.average(logs[np.arange(len(y)), y], weights=w))

        return cls(float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x)))

    def __call__(self, probability: ArrayLike) -> Array:
        scaled: Array = np.exp(_log_scaled(checks.table(probability), self.temperature))
        return scaled


def _log_scaled(table: Array, temperature: float) -> Array:
    from scipy.special import log_softmax

    return np.asarray(log_softmax(np.log(np.maximum(table, 1e-12)) / temperature, axis=1))
