"""What each `review.per_day` could catch, in hindsight: the best of every tenant's UTC day."""

from typing import Any

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.replay.figures.catches import Frauds
from worker.settings import EngineSettings
from worker.settings.duration import DAY
from worker.wire.batch import Batch

_LADDER = [step * 10**power for power in range(9) for step in (2, 5, 10)]
_MOST_CAPACITIES = 8
_MOST_REVIEWED = 0.25


def needs(batch: Batch, values: Array, among: Array, settings: EngineSettings) -> Array:
    """For each row, the capacity at which its value would make it an alert; infinite if none would.

    Only the rows that `among` marks compete. The sample is paid for out of the same capacity.
    """
    reviews = [settings.of(name).review for name in batch.tenants]
    parts = np.array([own.share / (own.share + own.sample) if own.share else 0 for own in reviews])
    tenant = batch.rows["tenant"]
    rows = np.flatnonzero(among & ~np.isnan(values) & (parts[tenant] > 0))
    days = pl.DataFrame(
        {"day": batch.rows["time"][rows] // DAY * len(parts) + tenant[rows], "value": values[rows]}
    )
    places = days.select(pl.col("value").rank("ordinal", descending=True).over("day")).to_series()
    needed = np.full(len(batch), np.inf, np.float32)
    needed[rows] = places.to_numpy() / parts[tenant[rows]]
    return needed


def capacities(frauds: Frauds, needed: dict[str, Array], own: int | None) -> list[dict[str, Any]]:
    """Capacities that suit the traffic, and the run's `own`. `needed` is by side, from `needs`."""
    ours = needed["alerts"][np.isfinite(needed["alerts"])]
    if not len(ours):
        return []
    most = max(float(np.quantile(ours, _MOST_REVIEWED)), 10)
    ladder = [capacity for capacity in _LADDER if capacity <= most][-_MOST_CAPACITIES:]
    return [
        {"per_day": capacity, **{side: frauds.caught(each <= capacity) for side, each in needed.items()}}
        for capacity in sorted({*ladder, own or ladder[0]})
    ]
