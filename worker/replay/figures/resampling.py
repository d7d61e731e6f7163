"""How far a figure could be from luck alone: a bootstrap by account.

An account's frauds come together, so its rows are resampled together. Accounts are dealt by their hash
into a fixed number of groups, and every resample gives each group a fixed random weight. So the cost hardly
grows with the rows, and the draws of two figures on the same rows, even from two runs, form pairs.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from worker.numeric import Array
from worker.replay.figures.measured import ratio

_GROUPS = 512
_RESAMPLES = 400
_LEAST_GROUPS = 10
"""With fewer, resampling shows far less doubt than there is."""
_STEPS = 48


class Estimate(NamedTuple):
    value: float | None
    draws: Array | None = None
    """The figure in each resample."""


@cache
def _weights() -> Array:
    return np.random.default_rng(0).exponential(size=(_RESAMPLES, _GROUPS))


def _groups(accounts: Array) -> Array:
    return (accounts % _GROUPS).astype(np.intp)


def estimate_ratio(accounts: Array, part: Array, whole: Array) -> Estimate:
    """The sum of `part` over the sum of `whole`. Each has a value a row."""
    groups = _groups(accounts)
    parts, wholes = (np.bincount(groups, values, _GROUPS) for values in (part, whole))
    enough = np.count_nonzero(wholes) >= _LEAST_GROUPS
    draws = (_weights() @ parts) / (_weights() @ wholes) if enough else None
    return Estimate(ratio(parts.sum(), wholes.sum()), draws)


def estimate_average_precision(exact: float, accounts: Array, values: Array, productive: Array) -> Estimate:
    """Resamples a curve of a few steps, each with as many productive rows, and centres that on `exact`."""
    groups, values = _groups(accounts), np.nan_to_num(-values, nan=np.inf)
    if len(np.unique(groups[productive])) < _LEAST_GROUPS:
        return Estimate(exact)
    edges = np.unique(np.quantile(values[productive], np.linspace(0, 1, _STEPS + 1)[1:], method="higher"))
    steps = len(edges) + 1
    cells = groups * steps + np.searchsorted(edges, values)
    weights = np.vstack([np.ones(_GROUPS), _weights()])
    rows, hits = (
        weights @ np.bincount(own, minlength=_GROUPS * steps).reshape(_GROUPS, steps)
        for own in (cells, cells[productive])
    )
    areas = (hits * hits.cumsum(1) / rows.cumsum(1)).sum(1) / hits.sum(1)
    return Estimate(exact, (areas[1:] * exact / areas[0]).clip(0, 1))


def interval(draws: Array | None) -> list[float] | None:
    """The middle 95%. Draws that are all alike, as when nothing was caught, do not show certainty."""
    if draws is None or np.ptp(draws) < 1e-9:
        return None
    return [round(float(end), 5) for end in np.quantile(draws, (0.025, 0.975))]
