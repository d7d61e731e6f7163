"""A refit's statistics: from a weighted cohort and its rankings to the fit message."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from worker.calibration import RARE_EDGES, brier_score, clopper_pearson, effective_size, reliability
from worker.calibration.confidence_band import band, knots
from worker.calibration.conformal import threshold
from worker.calibration.curve import Curve
from worker.calibration.drift import change_point, has_drifted, latest
from worker.calibration.measures import Tally
from worker.calibration.method_selection import fit_best, fit_method, trials
from worker.calibration.refusal import Refusal, require_floors
from worker.calibration.weighted_sample import WeightedSample, plain_rows
from worker.engine.state.layouts import BY_FOREST, LIVE
from worker.numeric import Array
from worker.refit.conformal_levels import Levels, advance
from worker.refit.evidence import Evidence
from worker.refit.weighting import Cohort
from worker.wire.fit import Fit, Knots, Monitor, Sets, Share, Support

_ENOUGH = 2000
"""Effective productive rows. Older evidence than this would add more lag than precision."""
_AFTER_CHANGE = 30, 200
"""The fewest productive rows, and rows below the alert line, that a change may leave."""
_HELD_OUT = 0.25
_MONITORED = 600
_STRAY_ALERTS = 0.02
"""The share of alerts that lie too far below the rest to vouch for their rankings."""


def build_fit(evidence: Evidence, cohort: Cohort, ranking: Array, ranker: str | None) -> tuple[Fit, bytes]:
    """The fit of `ranking`, one for each of the cohort's rows, and the state for the next refit.

    Raises a `Refusal`: always for a ranker on a partial cohort, where the forest's score may still be fitted.
    """
    require_floors(len(cohort), int(cohort.productive.sum()))
    levels = advance(evidence, cohort)
    timeline = _sample(evidence, cohort, ranking)
    monitor, drift = _monitor(evidence, cohort, timeline)

    supported, support = _support(evidence, cohort, ranking, ranker)
    start = _current_from(evidence, cohort.take(supported), timeline.take(supported))
    cohort, timeline = cohort.take(supported[start:]), timeline.take(supported[start:])
    order = np.argsort(timeline.score)
    sample, productive = timeline.take(order), int(cohort.productive.sum())

    tried = trials(sample, order >= latest(cohort.productive, int(_HELD_OUT * productive)))
    method = evidence.settings.calibration.method
    curve = fit_best(sample, tried) if method == "auto" else fit_method(sample, method)
    fitted = curve(sample.score).clip(0, 1), sample.productive, sample.weight
    sigmoid = curve.method != "isotonic"
    fit = Fit(
        tenant=evidence.tenant,
        time=_moment(evidence.clock),
        shape=evidence.shape,
        ranker=ranker,
        method=curve.method,
        slope=curve.slope if sigmoid else None,
        intercept=curve.intercept if sigmoid else None,
        knots=_knots(sample, curve),
        sets=_sets(sample, levels),
        support=support,
        since=_moment(cohort.time[0]),
        until=_moment(cohort.time[-1]),
        rows=len(cohort),
        productive=productive,
        unproductive=len(cohort) - productive,
        effective_size=effective_size(cohort.weight),
        prevalence=float(np.average(cohort.productive, weights=cohort.weight)),
        answer_rate=cohort.answer_rate,
        brier=brier_score(*fitted),
        held_out_brier=next((trial.brier for trial in tried if trial.method == curve.method), None),
        trials=tried,
        reliability=reliability(*fitted, bins=RARE_EDGES),
        missed=None if support.why else _missed(evidence, cohort, timeline),
        monitor=monitor,
        drift=drift,
    )
    return msgspec.structs.replace(fit, fit=fit.digest()), levels.encode()


def refused(tenant: str, clock: int, shape: str, refusal: Refusal) -> Fit:
    return Fit(tenant=tenant, time=_moment(clock), shape=shape, refused=refusal.cause, detail=refusal.detail)


def _moment(time: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(time))


def _sample(evidence: Evidence, cohort: Cohort, ranking: Array) -> WeightedSample:
    kept = evidence.rows["kept"][cohort.rows].astype(np.float64)
    spared = np.minimum(kept * np.mean(1 / kept[cohort.productive]), 1)
    stake = cohort.weight * np.where(cohort.productive, 1, spared)
    return WeightedSample(
        ranking, cohort.productive, cohort.weight, stake, evidence.rows["account"][cohort.rows]
    )


def _as_drawn(evidence: Evidence, cohort: Cohort, sample: WeightedSample) -> WeightedSample:
    """Weighted as the rows were drawn, so that a few heavy ones cannot hide a change in the many alerts."""
    rows = evidence.rows
    chance = np.where(evidence.covered, 1, rows["propensity"])
    # The forest's own alerts are unlike others of their ranking, so they keep their small true share.
    chance[~evidence.covered & (rows["alert"] == BY_FOREST)] = evidence.settings.review.sample or 1
    chance = chance[cohort.rows]
    return replace(sample, weight=sample.weight * chance, stake=sample.stake * chance)


def _monitor(
    evidence: Evidence, cohort: Cohort, timeline: WeightedSample
) -> tuple[Monitor | None, bool | None]:
    published = replace(timeline, score=evidence.rows["probability"][cohort.rows].astype(np.float64))
    rows = np.flatnonzero(~np.isnan(published.score))
    rows = rows[latest(cohort.productive[rows], _MONITORED) :]
    if not len(rows):
        return None, None
    recent = published.take(rows)
    tally = Tally(RARE_EDGES).add(recent.score, recent.productive, recent.weight)
    predicted, observed = (
        float(sums.sum() / tally.weight.sum()) for sums in (tally.predicted, tally.observed)
    )
    monitor = Monitor(len(rows), predicted, observed, tally.expected_error(), tally.bins())
    return monitor, has_drifted(_as_drawn(evidence, cohort.take(rows), recent))


def _support(evidence: Evidence, cohort: Cohort, ranking: Array, ranker: str | None) -> tuple[Array, Support]:
    """The rows to fit, and the rankings that they speak for."""
    rows, start, stop, gaps = np.arange(len(cohort)), 0.0, 1.0, []
    if cohort.partial:
        gaps.append("too few sampled reviews are answered below the alert line (see review.sample)")
        if ranker is not None:
            raise Refusal("alerts_only", f"a ranker cannot be calibrated, as {gaps[0]}")
        # What a ranker chose is not typical of its score, and there is no sample to balance it.
        rows = rows[~evidence.rows["ranked"][cohort.rows]]
        require_floors(len(rows), int(cohort.productive[rows].sum()))
        requests = rows if cohort.below_line[rows].all() else rows[~cohort.below_line[rows]]
        start = float(np.quantile(ranking[requests], _STRAY_ALERTS, method="lower"))
        rows = rows[ranking[rows] >= start]
    if cohort.highest_unanswered:
        gaps.append("too few of the highest alerts have a known outcome")
        stop = float(ranking[rows].max())
    return rows, Support(start, stop, "; ".join(gaps) or None)


def _current_from(evidence: Evidence, cohort: Cohort, timeline: WeightedSample) -> int:
    """The first row that still speaks for the present: enough evidence, and none from before a change."""
    events = np.flatnonzero(cohort.productive)[::-1]
    weight = cohort.weight[events]
    enough = np.cumsum(weight) ** 2 / np.cumsum(weight * weight) >= _ENOUGH
    last = latest(cohort.productive, _AFTER_CHANGE[0])
    last = min(last, latest(~cohort.productive if cohort.partial else cohort.below_line, _AFTER_CHANGE[1]))
    last = min(last, latest(~cohort.productive, _AFTER_CHANGE[0]))
    start = min(int(events[enough.argmax()]), last) if enough.any() else 0

    recent = timeline.take(slice(start, None))
    curve = fit_method(recent.take(np.argsort(recent.score)), "isotonic")
    drawn = _as_drawn(evidence, cohort, replace(timeline, score=curve(timeline.score)))
    while True:
        noise = effective_size(cohort.weight[events[events >= start]]) ** -0.5
        later = change_point(drawn.take(slice(start, None)), last - start, noise)
        if not later:
            return start
        start += later


def _knots(sample: WeightedSample, curve: Curve) -> Knots:
    ranking = knots(sample, curve)
    columns = (curve(ranking), *band(sample, curve, ranking))
    return Knots(ranking.tolist(), *(column.round(12).clip(0, 1).tolist() for column in columns))


def _sets(sample: WeightedSample, levels: Levels) -> Sets:
    """Probability rises with the ranking, so a threshold on one is a threshold on the other."""
    score, productive, weight = sample.score, sample.productive, sample.weight
    lowest = -threshold(-score[productive], weight[productive], levels.productive)
    highest = threshold(score[~productive], weight[~productive], levels.unproductive)
    return Sets(levels.alpha, max(0.0, lowest), min(1.0, highest), levels.productive, levels.unproductive)


def _missed(evidence: Evidence, cohort: Cohort, timeline: WeightedSample) -> Share | None:
    """The share of productive transactions that were no alerts. History raises none, so it is left out."""
    live = evidence.rows["history"][cohort.rows] == LIVE
    below = timeline.take(live & cohort.below_line)
    caught = cohort.weight[live & ~cohort.below_line & cohort.productive].sum()
    missed, total = below.weight[below.productive].sum(), below.weight.sum()
    if not len(below) or not caught + missed:
        return None
    share = np.minimum([missed / total], 1)
    size = plain_rows(
        share, total, np.array([(below.weight * below.stake).sum(), np.square(below.weight).sum()])
    )
    size /= below.clustering(share, np.array([0]), np.array([len(below)]))
    low, high = (total * float(bound[0]) for bound in clopper_pearson(share * size, size))
    return Share(*(float(each / (each + caught)) if each else 0.0 for each in (missed, low, high)))
