"""One temperature for any number of classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.calibration.refusal import CalibrationError
from worker.numeric import Array, arguments


@dataclass(frozen=True)
class TemperatureScaling:
    """`softmax(log(p) / temperature)`: above 1 it softens, below 1 it sharpens.

    It never changes which class is likeliest, so it cannot repair a wrong base rate. 0 stays 0.

    >>> scaling = TemperatureScaling.fit([[0.9, 0.1]] * 2, [0, 1], weight=[3, 1])
    >>> round(scaling.temperature, 3), scaling([[0.9, 0.1]]).round(3).tolist()
    (2.0, [[0.75, 0.25]])
    """

    temperature: float

    def __post_init__(self) -> None:
        if not 1e-100 <= arguments.number(self.temperature, "temperature", CalibrationError) <= 1e100:
            raise CalibrationError("temperature must be positive, from 1e-100 to 1e100")

    @classmethod
    def fit(cls, probability: ArrayLike, label: ArrayLike, weight: ArrayLike | None = None) -> Self:
        """The likeliest temperature between e^-3 and e^3."""
        from scipy.optimize import minimize_scalar

        p, y, w = checks.multiclass(probability, label, weight)
        # No temperature makes a class of probability 0 any likelier, so such a row favours none.
        possible = p[np.arange(len(y)), y] > 0
        if not possible.any():
            raise CalibrationError("every row gives its label a probability of 0")
        p, y, w = p[possible], y[possible], w[possible]

        def loss(log_temperature: float) -> float:
            logs = _log_scaled(p, np.exp(log_temperature))
            return -float(np.average(logs[np.arange(len(y)), y], weights=w))

        return cls(float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x)))

    def __call__(self, probability: ArrayLike) -> Array:
        scaled: Array = np.exp(_log_scaled(checks.table(probability), self.temperature))
        return scaled


def _log_scaled(table: Array, temperature: float) -> Array:
    from scipy.special import log_softmax

    if not table.any(axis=1).all():
        raise CalibrationError("each row must give some class a probability above 0")
    with np.errstate(divide="ignore"):
        return np.asarray(log_softmax(np.log(table) / temperature, axis=1))
