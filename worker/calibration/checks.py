"""Arguments as checked arrays."""

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration.refusal import CalibrationError
from worker.numeric import Array, arguments


def unit(values: ArrayLike, name: str) -> Array:
    array = arguments.numbers(values, name, CalibrationError)
    if array.size and not (array.min() >= 0 and array.max() <= 1):
        raise CalibrationError(f"{name} must lie in [0, 1], and cannot be NaN")
    return array


def level(alpha: float) -> float:
    alpha = arguments.number(alpha, "alpha", CalibrationError)
    if not 0 < alpha < 1:
        raise CalibrationError(f"alpha must lie between 0 and 1, not {alpha}")
    return alpha


def binary(
    values: ArrayLike, productive: ArrayLike, weight: ArrayLike | None, name: str = "probabilities"
) -> tuple[Array, Array, Array]:
    """One value in [0, 1], one boolean and one weight a row."""
    array = unit(arguments.column(values, name, error=CalibrationError), name)
    labels = arguments.labels(productive, len(array), 2, CalibrationError).astype(bool, copy=False)
    return array, labels, arguments.weights(weight, len(array), CalibrationError)


def table(probability: ArrayLike) -> Array:
    """A row of class probabilities for each row. One number a row is that of class 1 of two."""
    array = np.atleast_1d(unit(probability, "probabilities"))
    if array.ndim > 2 or array.shape[1:] == (0,):
        raise CalibrationError(f"probabilities must be of shape (rows, classes), not {array.shape}")
    return np.column_stack([1 - array, array]) if array.shape[1:] in ((), (1,)) else array


def multiclass(
    probability: ArrayLike, label: ArrayLike, weight: ArrayLike | None
) -> tuple[Array, Array, Array]:
    array = table(probability)
    require_rows(array)
    labels = arguments.labels(label, len(array), array.shape[1], CalibrationError).astype(np.intp)
    return array, labels, arguments.weights(weight, len(array), CalibrationError)


def require_rows(array: Array) -> None:
    if not len(array):
        raise CalibrationError("at least one row is needed")
