"""Exact binomial bounds, and how many plain rows a weighted sample is worth."""

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.calibration.refusal import CalibrationError
from worker.numeric import Array, arguments


def clopper_pearson(successes: ArrayLike, trials: ArrayLike, alpha: float = 0.05) -> tuple[Array, Array]:
    """Two-sided bounds on a share, wrong at most `alpha` of the time. With no trials they are 0 and 1.

    Counts may be arrays, and fractions, as effective counts are.

    >>> low, high = clopper_pearson(3, 100)
    >>> print(f"{low:.4f} {high:.4f}")
    0.0062 0.0852
    """
    from scipy.special import betaincinv

    tail = checks.level(alpha) / 2
    counts = [arguments.numbers(each, "counts", CalibrationError) for each in (successes, trials)]
    try:
        hits, total = np.broadcast_arrays(*counts)
    except ValueError:
        raise CalibrationError("successes and trials must be of one shape") from None
    if not np.all((hits >= 0) & (hits <= total) & np.isfinite(total)):
        raise CalibrationError("successes must lie between 0 and the number of trials")
    misses = total - hits
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1.0)
    return low[()], high[()]


def effective_size(weight: ArrayLike) -> float:
    """How many rows of equal weight would give a mean as steady as these do (Kish's formula).

    >>> effective_size([1, 1, 1, 1]), effective_size([1, 3])
    (4.0, 1.6)
    """
    array = arguments.numbers(weight, "weights", CalibrationError).ravel()
    array = arguments.weights(array, len(array), CalibrationError)
    return float(array.sum() ** 2 / np.square(array).sum()) if len(array) else 0.0
