"""Which ranking is in force: the forest's score, the ranker's, or a newly trained one's.

All are tried on the latest judgments, which no ranker among them was trained on.
"""

from dataclasses import dataclass

import numpy as np

from worker.numeric import Array
from worker.numeric.bfloat import unpack
from worker.ranker import Ranker, average_precision, surely_better
from worker.refit.evidence import Evidence
from worker.refit.weighting import Cohort
from worker.settings.duration import DAY

_HELD_OUT = 0.25
_FEWEST, _MOST_HELD_OUT = 20, 1000
"""Productive rows: to train on or to hold out, and the most that are held out."""
_GROWTH, _LONGEST_WAIT = 0.3, 21 * DAY
"""A ranker is trained again when this share of the evidence's span is new, or after this long."""


@dataclass(frozen=True)
class Selection:
    ranker: Ranker | None
    unseen: int
    """The ranker was trained only on decisions before this time."""
    contested: int


def select_ranker(evidence: Evidence, cohort: Cohort) -> Selection:
    forest = Selection(None, 0, evidence.contested)
    cut = _cut(cohort)
    if cut is None or cohort.partial or not evidence.settings.ranker.enabled:
        return forest
    newest = int(cohort.time[-1])
    retrain = newest - evidence.contested >= min(_GROWTH * (newest - cohort.time[0]), _LONGEST_WAIT)
    if not (retrain or evidence.ranker):
        return forest
    contested = newest if retrain else evidence.contested
    later = cohort.since(max(cut, evidence.unseen))
    later = later.take(evidence.calibrates[later.rows])
    scores = rankings(evidence, later, None)

    best, quality = Selection(None, 0, contested), _quality(scores, later)
    if evidence.ranker and (own := _quality(rankings(evidence, later, evidence.ranker), later)) > quality:
        best, quality = Selection(evidence.ranker, evidence.unseen, contested), own
    if retrain:
        challenger = _train(evidence, cohort.take(slice(np.searchsorted(cohort.time, cut))))
        ranking = rankings(evidence, later, challenger)
        # The forest needs no labels to be right, so luck must not be enough to displace it.
        if _quality(ranking, later) > quality and (
            best.ranker or surely_better(ranking, scores, later.productive, later.weight)
        ):
            return Selection(challenger, cut, contested)
    return best


def rankings(evidence: Evidence, cohort: Cohort, ranker: Ranker | None) -> Array:
    if ranker:
        return ranker.rank(unpack(evidence.features[cohort.rows]))
    return np.round(evidence.rows["score"][cohort.rows].astype(np.float64), 6)


def _cut(cohort: Cohort) -> int | None:
    """The time from which rows are held out, or None if either side would have too few of a class."""
    productive = cohort.time[cohort.productive]
    if len(productive) < 2 * _FEWEST:
        return None
    cut = int(productive[-int(np.clip(_HELD_OUT * len(productive), _FEWEST, _MOST_HELD_OUT))])
    earlier = cohort.time < cut
    sides = np.bincount(2 * earlier + cohort.productive, minlength=4)
    return cut if sides.min() >= _FEWEST else None


def _quality(ranking: Array, cohort: Cohort) -> float:
    return average_precision(ranking, cohort.productive, cohort.weight) or 0.0


def _train(evidence: Evidence, cohort: Cohort) -> Ranker:
    # Requests follow the features, so they need no undoing; thinning follows the label, and does.
    rows = evidence.rows.take(cohort.rows)
    weight = rows["weight"] / rows["kept"]
    return Ranker.train(unpack(evidence.features[cohort.rows]), cohort.productive, weight)
