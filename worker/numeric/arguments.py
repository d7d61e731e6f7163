"""A caller's arguments as checked arrays. Each function raises `error`, naming the argument."""

import numpy as np
from numpy.typing import ArrayLike

from worker.numeric import Array

Error = type[ValueError]


def numbers(values: object, name: str, error: Error = ValueError) -> Array:
    """Doubles of any shape, with NaN for what is None or masked."""
    try:
        array = np.asanyarray(values)
        # numpy would drop an imaginary part, and count a date in whatever unit it has.
        if array.dtype.kind not in "cmMV":
            return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError):
        pass
    raise error(f"{name} must be real numbers")


def column(values: object, name: str, rows: int | None = None, error: Error = ValueError) -> Array:
    """One number a row, from a sequence or from a table of one column."""
    array = numbers(values, name, error)
    if array.shape[1:] not in ((), (1,)):
        raise error(f"{name} must be one number a row, not of shape {array.shape}")
    if rows is not None and array.size != rows:
        raise error(f"{array.size} {name} were given for {rows} rows")
    return array.reshape(-1)


def labels(label: ArrayLike, rows: int, classes: int, error: Error = ValueError) -> Array:
    """Each row's class, as a number or a boolean."""
    if type(label) is np.ndarray and label.dtype == bool and label.shape == (rows,):
        return label
    array = column(label, "labels", rows, error)
    if not np.isin(array, np.arange(classes)).all():
        raise error(f"labels must be whole numbers from 0 to {classes - 1}")
    return array


def weights(weight: ArrayLike | None, rows: int, error: Error = ValueError, *, zero: bool = False) -> Array:
    """One for each row, or one for all. Their range keeps sums of squares from overflowing or vanishing."""
    array = numbers(1.0 if weight is None else weight, "weights", error)
    array = column(array, "weights", rows, error) if array.ndim else np.full(rows, array)
    if not (((array >= 1e-100) & (array <= 1e100)) | (zero & (array == 0))).all():
        advice = ", or 0" if zero else "; leave out rows that have none"
        raise error(f"weights must be positive, from 1e-100 to 1e100{advice}")
    return array


def number(value: object, name: str, error: Error = ValueError) -> float:
    array = numbers(value, name, error)
    if array.ndim or np.isnan(array):
        raise error(f"{name} must be one number, not {value!r}")
    return float(array)


def whole(value: object, name: str, error: Error = ValueError) -> int:
    if isinstance(value, int | np.integer) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise error(f"{name} must be a whole number, not {value!r}")
