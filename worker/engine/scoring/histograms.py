"""Decayed histograms of values from 0 to 1, which say how near the top a new value is."""

import numpy as np

from worker.numeric import Array, inner

BINS = 512


def counted(values: Array) -> Array:
    return np.bincount(np.minimum(values * BINS, BINS - 1).astype(np.int64), minlength=BINS)


@inner
def refresh(mass: Array, above: Array, keep: float) -> None:
    """Set `above` to the share at or above each bin's lower edge, and keep this much of the `mass`."""
    total = 0.0
    for cell in range(BINS - 1, -1, -1):
        total += mass[cell]
        above[cell] = total
        mass[cell] *= keep * (mass[cell] > 1e-6)
    for cell in range(BINS if total else 0):
        above[cell] /= total


@inner
def place(mass: Array, above: Array, value: float) -> float:
    """Count a value, and give the share of recent ones above it: 1 while there are none."""
    cell = min(int(value * BINS), BINS - 1)
    mass[cell] += 1
    return float(above[cell] + (above[cell + 1] - above[cell]) * (value * BINS - cell)) if above[0] else 1.0
