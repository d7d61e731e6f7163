"""Which rows may calibrate and which may teach, and how many transactions each stands for."""

from dataclasses import dataclass, replace

import numpy as np

from worker.calibration.delays import DelayCurve
from worker.calibration.refusal import MIN_CLASS, MIN_ROWS, Refusal, require_floors
from worker.engine.state.layouts import BY_FOREST, FLAGGED, LIVE, NO_ALERT
from worker.numeric import Array
from worker.refit.evidence import Evidence
from worker.refit.exposure import exposure
from worker.settings.duration import DAY, HOUR, SECOND
from worker.wire.batch import PRODUCTIVE, UNKNOWABLE, UNPRODUCTIVE

_SLOWEST_ANSWERS = 0.99
_HISTORY_PER_WAIT = 1.5
_ANSWERS_PER_STRATUM = 40
_MOST_STRATA = 10
_LEAST_ANSWER_RATE = 0.05
_FAINT = 0.02
_WIDEST_RANGE = 1e7
"""Of weights. Beyond it the lightest would be lost in the rounding of sums."""

_COVERAGE_ADVICE = "if every productive transaction is reported sooner or later, set labels.coverage=all"


@dataclass(frozen=True)
class Cohort:
    """Judged decisions, oldest first, that stand for the whole stream once weighted."""

    rows: Array
    """Indices into the evidence's rows."""
    time: Array
    productive: Array
    weight: Array
    exposure: Array
    """The chance that the row would be known as productive by now, if it were."""
    hastened: Array
    """Which rows owe some of that to reviewers, when the others have to wait for a report."""
    below_line: Array
    """Which rows were no alerts."""
    answer_rate: float | None
    lowest_unanswered: bool
    """Whether reviewers leave the lowest rankings out, so that no weight can stand for them."""
    highest_unanswered: bool
    delays: DelayCurve | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def partial(self) -> bool:
        """Whether ordinary transactions are missing from it. No ranker can be calibrated on it then."""
        return self.lowest_unanswered or int(self.below_line.sum()) < MIN_ROWS

    def take(self, rows: Array | slice) -> "Cohort":
        columns = ("rows", "time", "productive", "weight", "exposure", "hastened", "below_line")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})


def weigh(evidence: Evidence) -> Cohort:
    """The rows of known chance. Raises a `Refusal` that names what is missing."""
    cohort, known, settled = _known_chance(evidence)
    if not is_enough(cohort) and (live := evidence.covered & (evidence.rows["history"] == LIVE)).any():
        # Until silence says enough, the reviews can speak as they would under `requested`.
        reviews = _known_chance(replace(evidence, covered=evidence.covered & ~live))[0]
        cohort = reviews if is_enough(reviews) else cohort
    try:
        require_floors(len(cohort), int(cohort.productive.sum()))
    except Refusal as refusal:
        raise _explained(refusal, evidence, known, settled) from None
    return cohort


def known_chance(evidence: Evidence) -> Cohort:
    """The rows of known chance, however few."""
    return _known_chance(evidence)[0]


def teaching(evidence: Evidence) -> Cohort:
    """All that a ranker can learn from: reviews, reports and silence. Only thinning is undone."""
    rows = evidence.rows
    label, among = rows["label"], (rows["history"] == LIVE) | evidence.covered
    judged = among & ((label == PRODUCTIVE) | (label == UNPRODUCTIVE))
    share = (judged | (evidence.covered & (rows["time"] < evidence.silent_before))).astype(np.float64)
    if (exposed := exposure(evidence, among)) is not None:
        share = np.where(share > 0, share, exposed.share)
    # Even with no reports, silence shows what ordinary transactions look like.
    share = np.where(among & (rows["alert"] == NO_ALERT) & ~rows["sampled"], np.maximum(share, _FAINT), share)
    used = np.flatnonzero((share > 0) & (label != UNKNOWABLE))
    rows = rows.take(used)
    weight, below_line = rows["weight"] / rows["kept"].astype(np.float64), rows["alert"] == NO_ALERT
    columns = rows["time"], rows["label"] == PRODUCTIVE, weight, share[used], np.zeros(len(used), bool)
    return Cohort(used, *columns, below_line, None, False, False)


def is_enough(cohort: Cohort) -> bool:
    try:
        require_floors(len(cohort), int(cohort.productive.sum()))
    except Refusal:
        return False
    return True


def _known_chance(evidence: Evidence) -> tuple[Cohort, Array, Array]:
    """With masks of the rows whose outcome the tenant learns, and of those that have waited long enough."""
    rows, covered = evidence.rows, evidence.covered
    time, label = rows["time"], rows["label"]
    requested = ~covered & (rows["history"] == LIVE) & ((rows["alert"] != NO_ALERT) | rows["sampled"])
    reviewed = requested & ~np.isnan(rows["delay"])
    settled = covered & (time < max(evidence.first_unjudged, evidence.silent_before))
    productive, share, hastened = label == PRODUCTIVE, np.ones(len(rows)), np.zeros(len(rows), bool)
    exposed = exposure(evidence, covered) if (young := covered & ~settled).any() else None
    if exposed := exposed if exposed and exposed.supported else None:
        share[young], productive[young], hastened = (
            exposed.share[young],
            exposed.reported[young],
            exposed.hastened,
        )
        settled |= young & (share > 0)
    # Requests from before reviewers began say nothing of how they answer.
    settled |= (
        requested & np.logical_or.accumulate(reviewed) & (time < _frontier(evidence, requested, reviewed))
    )
    settled &= ~np.isnan(rows["score"])
    known = (covered | reviewed) & (label != UNKNOWABLE)

    weight = 1 / (np.where(requested, rows["propensity"], 1).astype(np.float64) * rows["kept"])
    if rows["no_room"].any():
        weight *= _for_no_room(rows, ~covered & (rows["history"] == LIVE) & (rows["alert"] != FLAGGED))
    rate, lowest, highest = _answer_rates(evidence, settled, known, weight)
    used = np.flatnonzero(settled & known & (rate > 0))
    asked = settled & requested
    answer_rate = float(np.average(known[asked], weights=1 / rows["kept"][asked])) if asked.any() else None
    weight = weight[used] / rate[used] * rows["weight"][used]
    weight = np.maximum(weight, weight.max(initial=0) / _WIDEST_RANGE)
    columns = (
        time[used],
        productive[used],
        weight,
        share[used],
        hastened[used],
        rows["alert"][used] == NO_ALERT,
    )
    return (
        Cohort(used, *columns, answer_rate, lowest, highest, exposed.curve if exposed else None),
        known,
        settled,
    )


def _for_no_room(rows: Array, competing: Array) -> Array:
    """Factors by which `competing` rows also stand for those of their hour of the day that had no chance."""
    hour, stream = rows["time"] % DAY // HOUR, competing / rows["kept"].astype(np.float64)
    every, open_ = (np.bincount(hour, each, 24) for each in (stream, stream * ~rows["no_room"]))
    return np.where(competing, np.divide(every, open_, out=np.ones(24), where=open_ > 0)[hour], 1)


def _frontier(evidence: Evidence, requested: Array, reviewed: Array) -> int:
    """The time before which requests have all the answers that they will get, of both classes alike."""
    time, label = evidence.rows["time"], evidence.rows["label"]
    waiting = time[requested & ~reviewed]
    if not len(waiting):
        return evidence.clock + 1
    if not reviewed.any():
        return int(waiting[0])
    delay = np.maximum(evidence.rows["delay"][reviewed].astype(np.float64), 0) * SECOND
    last_answer = (time[reviewed] + delay).max()
    classes = (delay[label[reviewed] == each] for each in (PRODUCTIVE, UNPRODUCTIVE))
    wait = max(
        (np.quantile(each, _SLOWEST_ANSWERS, method="higher") for each in classes if len(each)), default=0
    )
    # No delay longer than the history can have been seen, so a short history understates the wait.
    maturity = evidence.settings.labels.maturity
    trusted = last_answer - time[reviewed][0] >= _HISTORY_PER_WAIT * wait
    return max(int(waiting[0]), int(last_answer - (min(wait, maturity) if trusted else maturity)))


def _answer_rates(
    evidence: Evidence, settled: Array, known: Array, weight: Array
) -> tuple[Array, bool, bool]:
    """Each row's chance of an answer, by kind of request and ranking; 0 where answers are too rare to weigh.

    Also whether that is so of the lowest rankings, and of the highest.
    """
    rows = evidence.rows
    rate = np.ones(len(rows))
    if known[settled].all():
        return rate, False, False
    alert, ranking = rows["alert"], rows["ranking"]
    kind = alert * 4 + rows["ranked"] * 2 + evidence.covered
    lowest: list[bool] = []
    highest: list[bool] = []
    for each in np.unique(kind[settled]):
        members = np.flatnonzero(settled & (kind == each))
        answers = known[members]
        count = int(np.clip(answers.sum() // _ANSWERS_PER_STRATUM, 1, _MOST_STRATA))
        # Cut at rankings that occur, so that no stratum is empty.
        cuts = np.unique(np.quantile(ranking[members], np.arange(count) / count, method="lower"))
        stratum = np.searchsorted(cuts[1:], ranking[members], side="right")
        rates = np.bincount(stratum, weight[members] * answers) / np.bincount(stratum, weight[members])
        dismissals = np.bincount(stratum, answers & (rows["label"][members] == UNPRODUCTIVE))
        rates[(rates < _LEAST_ANSWER_RATE) & (dismissals < MIN_ROWS)] = 0
        if rows["sampled"][members].all() and (rows["label"][members[answers]] == PRODUCTIVE).all():
            rates[:] = 0  # these are complaints that were sent as reviews
        rate[members] = rates[stratum]
        if alert[members[0]] == NO_ALERT:
            lowest.append(rates[0] == 0)
        elif alert[members[0]] not in (BY_FOREST, FLAGGED):
            highest.append(rates[-1] == 0)
    return rate, bool(lowest) and all(lowest), bool(highest) and all(highest)


def _explained(refusal: Refusal, evidence: Evidence, known: Array, settled: Array) -> Refusal:
    """The reason behind a thin cohort, where the judgments that were left out show one."""
    label = evidence.rows["label"]
    productive, unproductive = label == PRODUCTIVE, label == UNPRODUCTIVE
    if evidence.settings.labels.coverage != "all" and not evidence.covered.any():
        if productive.sum() >= MIN_CLASS and not unproductive.any():
            detail = "every judgment is productive: send reviewers' dismissals too or"
            return Refusal("only_productive", f"{detail}, {_COVERAGE_ADVICE}")
        if (productive | unproductive).sum() >= MIN_ROWS and not known.any():
            detail = "no judgment answers a requested review: answer those with source=review or"
            return Refusal("unrequested", f"{detail}, {_COVERAGE_ADVICE}")
    if known.sum() >= MIN_ROWS and (known & productive).sum() >= MIN_CLASS and (known & ~settled).any():
        detail = "reports are still arriving, and how long they take cannot be told yet"
        return Refusal("immature", f"{detail}; {refusal.detail}")
    return refusal
