"""A frozen copy of what one tenant knows, for a refit to work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from worker.engine.state.layouts import BACKFILL, HISTORY_COVERED, HISTORY_UNCOVERED, LIVE
from worker.engine.state.regrowth import Regrowth
from worker.engine.state.shape import Shape
from worker.engine.state.thinning import priority_bar
from worker.engine.tenant import Tenant
from worker.numeric import Array, bfloat, inner
from worker.numeric.hashing import uniform
from worker.ranker import Ranker
from worker.settings import TenantSettings
from worker.settings.duration import NEVER
from worker.wire.batch import PRODUCTIVE, UNJUDGED

_MOST_ROWS = np.array([40_000, 20_000])
"""The most rows that a refit sees: of other kinds, and productive."""
_LEAST_WORTH = 0.002
_WINDOWS = 200
"""Of the stream, from which a forest is regrown to score the rows of other shapes."""
_FREEZING = np.uint64(2)


@dataclass(frozen=True)
class Evidence:
    tenant: str
    shape: str
    settings: TenantSettings
    offset: int
    """The log offset after which it was frozen."""
    rows: Array
    """REMEMBERED records, oldest first: a sample of all that may teach.

    Plentiful kinds are thinned, and `kept` includes that, so each row stands for `1 / kept` like it.
    """
    calibrates: Array
    """For each row, whether its score is one that the shape would have given. The others only train."""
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
    found: float | None = None
    """The share of recent judgments that found their transaction."""
    rescoring: "Rescoring | None" = None
    successor: "Evidence | None" = None
    """The same rows, for the shape that is to follow."""


class Rescoring(NamedTuple):
    """What it takes to score the rows that another shape decided."""

    regrowth: Regrowth
    rows: Array
    """Indices into the evidence's rows."""
    places: Array
    """Where those are in the store."""


def rescored(evidence: Evidence) -> Evidence:
    """The evidence with every score under its own shape. It is slow, so it is no part of `freeze`."""
    if evidence.rescoring is None:
        return evidence
    regrowth, stale, places = evidence.rescoring
    needed = [evidence.columns.index(name) for name in regrowth.shape.needs]
    scores, early = regrowth.scores(places, evidence.features[stale].take(needed, axis=1))
    rows, features, calibrates = evidence.rows.copy(), evidence.features.copy(), evidence.calibrates.copy()
    rows["score"][stale], features[stale, 0] = scores, bfloat.packed(scores)
    calibrates[stale] &= ~early
    return replace(evidence, rows=rows, features=features, calibrates=calibrates, rescoring=None)


def freeze(tenant: Tenant, offset: int) -> Evidence:
    """A copy of bounded size, after the entry at this log offset."""
    covers_live, silent_before = tenant.settings.labels.coverage == "all", tenant.judgments.silent_before
    store, fits = tenant.decisions, tenant.fits
    rows = store.rows
    priority, worth = np.full((2, len(rows)), np.inf, np.float32), np.empty(len(rows), np.float32)
    first_unjudged = _appraise(rows, covers_live, silent_before, priority, worth)
    bars = np.array(list(map(priority_bar, priority, _MOST_ROWS)))
    picks = np.flatnonzero((priority[0] < bars[0]) | (priority[1] < bars[1]))
    frozen = rows.take(picks)
    frozen["kept"] *= np.minimum(bars[(frozen["label"] == PRODUCTIVE).view(np.uint8)] * worth[picks], 1)
    judged = frozen["label"] != UNJUDGED
    # Weights count only against each other, and silence counts as the usual judgment does.
    usual = np.median(frozen["weight"][judged]) if judged.any() else 1
    frozen["weight"] = np.where(judged, frozen["weight"] / usual, 1)
    blocks = store.block_numbers(picks)

    def under(shape: Shape, successor: Evidence | None) -> Evidence:
        own = np.array([block.shape == shape.digest for block in store.blocks])
        whole = np.array([set(shape.needs) <= set(block.columns) for block in store.blocks])
        stale, rescoring = np.flatnonzero(~own[blocks]), None
        if len(stale):
            rescoring = Rescoring(Regrowth.of(store, shape, _WINDOWS, latest=False), stale, picks[stale])
        return Evidence(
            tenant=tenant.name,
            shape=shape.digest,
            settings=tenant.settings,
            offset=offset,
            rows=frozen,
            calibrates=(own | whole)[blocks],
            covered=np.where(frozen["history"] == LIVE, covers_live, frozen["history"] == HISTORY_COVERED),
            features=store.features(picks, shape.columns),
            columns=shape.columns,
            clock=tenant.clock.now,
            silent_before=silent_before,
            first_unjudged=first_unjudged,
            state=fits.conformal_state,
            ranker=fits.ranker_over(shape.columns),
            judged=tenant.clock["judged"],
            contested=fits.contested if shape is tenant.model.shape else 0,
            unseen=fits.unseen,
            found=tenant.clock.share("found"),
            rescoring=rescoring,
            successor=successor,
        )

    successor = tenant.model.successor
    return under(tenant.model.shape, under(successor, None) if successor else None)


@inner
def _appraise(rows: Array, covers_live: bool, silent_before: int, priority: Array, worth: Array) -> int:
    """Set the worth of each row that is evidence, and its `priority` (other | productive, rows).

    Gives the time of the first covered row with no judgment.
    """
    first_unjudged = NEVER
    for i, row in enumerate(rows):
        if np.isnan(row.score) or row.history == BACKFILL:
            continue
        covered = covers_live if row.history == LIVE else row.history == HISTORY_COVERED
        requested = row.alert or row.sampled
        if covered and row.label == UNJUDGED:
            first_unjudged = min(first_unjudged, row.time)
        if row.history != HISTORY_UNCOVERED:
            # Propensity rises toward the top of the ranking, where a row says most.
            worth[i] = 1 if requested and not covered else max(row.propensity, _LEAST_WORTH)
            priority[int(row.label == PRODUCTIVE), i] = uniform(row.key, _FREEZING) / worth[i]
    return first_unjudged
