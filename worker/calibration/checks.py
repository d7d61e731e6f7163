"""Arguments as checked arrays."""

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration.refusal import CalibrationError
from worker.numeric import Array


def unit(values: ArrayLike, name: str) -> Array:
    array = np.asarray(values, np.float64)
    if array.size and not (array.min() >= 0 and array.max() <= 1):
        raise CalibrationError(f"{name} must lie in [0, 1], and cannot be NaN")
    return array


def level(alpha: float) -> float:
    if not 0 < alpha < 1:
        raise CalibrationError(f"alpha must lie between 0 and 1, not {alpha}")
    return alpha


def weights(weight: ArrayLike | None, rows: int) -> Array:
    if weight is None:
        return np.ones(rows)
    array = np.asarray(weight, np.float64).ravel()
    if len(array) != rows:
        raise CalibrationError(f"{len(array)} weights were given for {rows} rows")
    if rows and not (array.min() >= 1e-100 and array.max() <= 1e100):
        raise CalibrationError(
            "weights must be positive, from 1e-100 to 1e100; leave out rows that have none"
        )
    return array


def labels(label: ArrayLike, rows: int, classes: int) -> Array:
    array = np.asarray(label).ravel()
    if len(array) != rows:
        raise CalibrationError(f"{len(array)} labels were given for {rows} rows")
    if array.dtype != bool and not np.isin(array, np.arange(classes)).all():
        raise CalibrationError(f"labels must be whole numbers from 0 to {classes - 1}")
    return array


def binary(
    values: ArrayLike, productive: ArrayLike, weight: ArrayLike | None, name: str = "probabilities"
) -> tuple[Array, Array, Array]:
    """One value in [0, 1], one boolean and one weight a row."""
    array = np.atleast_1d(unit(values, name))
    if array.ndim != 1:
        raise CalibrationError(f"{name} must be one number a row, not of shape {array.shape}")
    return array, labels(productive, len(array), 2).astype(bool, copy=False), weights(weight, len(array))


def table(probability: ArrayLike) -> Array:
    """A row of class probabilities for each row. One number a row is that of class 1 of two."""
    array = np.atleast_1d(unit(probability, "probabilities"))
    if array.ndim > 2:
        raise CalibrationError(f"probabilities must be of shape (rows, classes), not {array.shape}")
    return np.column_stack([1 - array, array]) if array.ndim == 1 else array


def multiclass(
    probability: ArrayLike, label: ArrayLike, weight: ArrayLike | None
) -> tuple[Array, Array, Array]:
    array = table(probability)
    require_rows(array)
    return array, labels(label, *array.shape).astype(np.intp), weights(weight, len(array))


def require_rows(array: Array) -> None:
    if not len(array):
        raise CalibrationError("at least one row is needed")
