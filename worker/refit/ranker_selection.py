"""Which ranking is in force: the forest's score, the tenant's baseline, the ranker's or a new ranker's.

Some rows are held out of every training. Those, and the rows since, try a ranker and calibrate it.
"""

from dataclasses import dataclass, replace

import numpy as np

from worker.engine.entries import UNTRAINED
from worker.numeric import Array, inner
from worker.numeric.bfloat import unpack
from worker.numeric.hashing import uniform
from worker.ranker import Ranker, average_precision, surely_better
from worker.refit.evidence import Evidence
from worker.refit.weighting import Cohort, is_enough, teaching
from worker.settings.duration import DAY, NEVER

_HELD_OUT = 0.25
_HEAVY = 0.05
_STRETCH = 4 * DAY
"""An account's rows in one such stretch are held out together, as they tend to share their outcome."""
_FEWEST = 15
"""Rows of each class, to train on and to hold out."""
_GROWTH, _LONGEST_WAIT = 0.15, 10 * DAY
"""A ranker is trained again when this share of the evidence's span is new, or after this long."""
_TOLERANCE = 0.95
"""A new ranker knows more, so it takes over unless it is this much worse."""


@dataclass(frozen=True)
class Selection:
    ranker: Ranker | None
    unseen: int
    """The ranker was trained only on decisions before this time. A baseline is UNTRAINED."""
    contested: int
    since: int = 0
    """It can rank only the decisions from this time on."""


def select_ranker(evidence: Evidence, cohort: Cohort) -> Selection:
    """`cohort` is the one that calibrates."""
    floor, trained = _floor(evidence, cohort), evidence.ranker if evidence.unseen != UNTRAINED else None
    if cohort.partial or not evidence.settings.ranker.enabled:
        return floor
    # Reports come long after their decisions, so the evidence is as new as the last judgment.
    newest = max(int(cohort.time[-1]), min(int(evidence.rows["judged_at"].max()), evidence.clock))
    retrain = newest - evidence.contested >= min(_GROWTH * (newest - cohort.time[0]), _LONGEST_WAIT)
    if not (retrain or trained):
        return floor
    lessons = teaching(evidence)
    held = _held_out(evidence)[0][lessons.rows]
    tried = held if retrain else held | (lessons.time >= evidence.unseen)
    trial = lessons.take(tried & evidence.calibrates[lessons.rows] & (lessons.time >= floor.since))
    if (
        min(*np.bincount(trial.productive, minlength=2), *np.bincount(lessons.productive[~held], minlength=2))
        < _FEWEST
    ):
        return floor
    contested = newest if retrain else evidence.contested
    scores, weight = (
        rankings(evidence, trial, floor.ranker),
        trial.weight * np.where(trial.productive, 1, trial.exposure),
    )

    def quality(ranking: Array) -> float:
        return average_precision(ranking, trial.productive, weight) or 0.0

    best, bar = replace(floor, contested=contested), quality(scores)
    if trained and (own := quality(rankings(evidence, trial, trained))) > bar:
        best, bar = Selection(trained, evidence.unseen, contested), max(bar, _TOLERANCE * own)
    if retrain:
        taught = lessons.take(~held)
        challenger = Ranker.train(
            unpack(evidence.features[taught.rows]), taught.productive, taught.weight, taught.exposure
        )
        ranking = rankings(evidence, trial, challenger)
        # The floor needs no labels to be right, so luck must not be enough to displace it.
        if quality(ranking) > bar and (
            best.unseen != UNTRAINED or surely_better(ranking, scores, trial.productive, weight)
        ):
            return Selection(_against_stream(challenger, evidence), int(taught.time[-1]) + 1, contested)
    return best


def _floor(evidence: Evidence, cohort: Cohort) -> Selection:
    """What ranks unless a trained ranker beats it: the tenant's baseline, or else the forest."""
    forest = Selection(None, UNTRAINED, evidence.contested)
    columns = [place for place, name in enumerate(evidence.columns) if name.startswith("baseline.")]
    if not columns or cohort.partial:
        return forest
    sent = np.flatnonzero(~np.isnan(unpack(evidence.features[:, columns[0]])))
    # A baseline that began later says nothing of the decisions before it.
    since = int(evidence.rows["time"][sent[0]]) if len(sent) else NEVER
    trial = cohort.take(evidence.calibrates[cohort.rows] & (cohort.time >= since))
    if not is_enough(trial):
        return forest
    baseline = Ranker.staircase(unpack(evidence.features[sent[_typical_rows(evidence.rows[sent])]]), columns)
    scores, own = (rankings(evidence, trial, each) for each in (None, baseline))
    if surely_better(scores, own, trial.productive, trial.weight):
        return forest
    return Selection(_against_stream(baseline, evidence), UNTRAINED, evidence.contested, since)


def _typical_rows(rows: Array, count: int = 20_000) -> Array:
    """Picks among these rows of evidence, so that they stand for the stream and not for its alerts."""
    stream = np.cumsum(1 / rows["kept"], dtype=np.float64)
    picks: Array = np.searchsorted(stream, (np.arange(count) + 0.5) * stream[-1] / count)
    return picks


def _against_stream(ranker: Ranker, evidence: Evidence) -> Ranker:
    """The ranker, explained against the median of the stream's later half. Missing counts as lowest."""
    values = unpack(evidence.features[_typical_rows(evidence.rows, 2002)[1001:]])
    median = np.median(np.nan_to_num(values, nan=-np.inf), axis=0)
    return replace(ranker, baseline=np.where(np.isinf(median), np.float32(np.nan), median))


def untaught(evidence: Evidence, cohort: Cohort, unseen: int) -> Cohort:
    """The rows that a ranker was not trained on, weighted to stand for the stream."""
    held, chance = (each[cohort.rows] for each in _held_out(evidence))
    earlier = cohort.time < unseen
    weight = np.where(earlier, cohort.weight * chance.max() / chance, cohort.weight)
    return replace(cohort, weight=weight).take(held | ~earlier)


def rankings(evidence: Evidence, cohort: Cohort, ranker: Ranker | None) -> Array:
    if ranker:
        return ranker.rank(unpack(evidence.features[cohort.rows]))
    return np.round(evidence.rows["score"][cohort.rows].astype(np.float64), 6)


def _held_out(evidence: Evidence) -> tuple[Array, Array]:
    """Which rows no ranker is trained on, and each one's chance of that."""
    rows, draws = evidence.rows, np.empty(len(evidence.rows))
    # A ranker can spare the few rows that stand for many, and a fit cannot.
    heavy = rows["sampled"] & ~evidence.covered & (rows["propensity"] < _HEAVY)
    chance = np.where(heavy, 1, _HELD_OUT)
    _draw(rows, draws)
    return draws < chance, chance


@inner
def _draw(rows: Array, draws: Array) -> None:
    for i, row in enumerate(rows):
        draws[i] = uniform(row.account, np.uint64(row.time // _STRETCH))
