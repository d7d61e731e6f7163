"""A frozen copy of what one tenant knows, for a refit to work on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from worker.engine.state.decision_store import priority_bar
from worker.engine.state.layouts import HISTORY_COVERED, LIVE
from worker.engine.tenant import Tenant
from worker.numeric import Array, inner
from worker.numeric.hashing import uniform
from worker.ranker import Ranker
from worker.settings import TenantSettings
from worker.settings.duration import NEVER
from worker.wire.batch import PRODUCTIVE, UNJUDGED

_MOST_ROWS = np.array([40_000, 20_000])
"""The most rows that a refit sees: of other kinds, and productive."""
_LEAST_WORTH = 0.002
_FREEZING = np.uint64(2)


@dataclass(frozen=True)
class Evidence:
    tenant: str
    shape: str
    settings: TenantSettings
    offset: int
    """The log offset after which it was frozen."""
    rows: Array
    """REMEMBERED records of the live shape, oldest first: those requested, covered or judged.

    Plentiful kinds are thinned, and `kept` includes that, so each row stands for `1 / kept` like it.
    """
    covered: Array
    """For each row, whether the tenant learns its outcome without being asked."""
    features: Array
    columns: Sequence[str]
    """For each row, its score and features at decision time in bfloat16, and their names."""
    clock: int
    silent_before: int
    """A covered decision older than this and still unjudged counts as unproductive."""
    first_unjudged: int
    """The time of the oldest covered decision with no judgment, before thinning; past the clock if none."""
    state: bytes
    """What the last refit handed on; empty at first."""
    ranker: Ranker | None
    """The one in force, reading `columns`."""
    judged: int
    contested: int
    unseen: int
    """These three are as in Refit."""


def freeze(tenant: Tenant, offset: int) -> Evidence:
    """A copy of bounded size, after the entry at this log offset."""
    covers_live, silent_before = tenant.settings.labels.coverage == "all", tenant.judgments.silent_before
    rows, fits, columns = tenant.decisions.rows, tenant.fits, tenant.aggregates.columns
    priority, worth = np.full((2, len(rows)), np.inf, np.float32), np.empty(len(rows), np.float32)
    first_unjudged = _appraise(rows, covers_live, silent_before, priority, worth)
    bars = np.array(list(map(priority_bar, priority, _MOST_ROWS)))
    picks = np.flatnonzero((priority[0] < bars[0]) | (priority[1] < bars[1]))
    frozen = rows.take(picks)
    frozen["kept"] *= np.minimum(bars[(frozen["label"] == PRODUCTIVE).view(np.uint8)] * worth[picks], 1)
    return Evidence(
        tenant=tenant.name,
        shape=tenant.model.shape,
        settings=tenant.settings,
        offset=offset,
        rows=frozen,
        covered=np.where(frozen["history"] == LIVE, covers_live, frozen["history"] == HISTORY_COVERED),
        features=tenant.decisions.features(picks, columns),
        columns=columns,
        clock=tenant.clock.now,
        silent_before=silent_before,
        first_unjudged=first_unjudged,
        state=fits.conformal_state,
        ranker=fits.ranker,
        judged=tenant.clock["judged"],
        contested=fits.contested,
        unseen=fits.unseen,
    )


@inner
def _appraise(rows: Array, covers_live: bool, silent_before: int, priority: Array, worth: Array) -> int:
    """Set the worth of each row that is evidence, and its `priority` (other | productive, rows).

    Gives the time of the first covered row with no judgment.
    """
    first_unjudged = NEVER
    for i, row in enumerate(rows):
        if np.isnan(row.score):
            continue
        covered = covers_live if row.history == LIVE else row.history == HISTORY_COVERED
        requested = row.alert or row.sampled
        if covered and row.label == UNJUDGED:
            first_unjudged = min(first_unjudged, row.time)
        if requested or row.label != UNJUDGED or (covered and row.time < silent_before):
            # Propensity rises toward the top of the ranking, where a covered row says most.
            worth[i] = max(row.propensity, _LEAST_WORTH) if covered else (1 if requested else _LEAST_WORTH)
            priority[int(row.label == PRODUCTIVE), i] = uniform(row.key, _FREEZING) / worth[i]
    return first_unjudged
