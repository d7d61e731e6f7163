"""A refit's statistics: from a weighted cohort and its rankings to the fit message."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from worker.calibration import RARE_EDGES, brier_score, clopper_pearson, effective_size, reliability
from worker.calibration.confidence_band import band, knots
from worker.calibration.conformal import threshold
from worker.calibration.curve import Curve
from worker.calibration.delays import DelayCurve, silent_share
from worker.calibration.drift import change_point, has_drifted, latest, odds_factor
from worker.calibration.isotonic import rising_ratio
from worker.calibration.measures import Tally
from worker.calibration.method_selection import fit_best, fit_method, trials
from worker.calibration.refusal import MIN_ROWS, Refusal, require_floors
from worker.calibration.weighted_sample import WeightedSample, plain_rows
from worker.engine.state.layouts import BY_FOREST, BY_LOSS, FLAGGED, LIVE
from worker.numeric import Array
from worker.refit.conformal_levels import Levels, advance
from worker.refit.evidence import Evidence
from worker.refit.weighting import Cohort, known_chance
from worker.settings.duration import DAY
from worker.wire.fit import CONTRADICTED, Delays, Fit, Knots, Monitor, Sets, Share, Support

_ENOUGH = 2000
"""Effective productive rows. Older evidence than this would add more lag than precision."""
_MEMORY = 60 * DAY
"""Evidence fades by e over this long, since thin evidence cannot show that the stream has changed."""
_AFTER_CHANGE = 30, 200
"""The fewest productive rows, and rows below the alert line, that can be fitted alone after a change."""
_FEWEST_SINCE = 3
"""With fewer productive rows since a change, the new level cannot be told."""
_MISSED = 0.4
"""At most, how many heavy productive rows the sets allow for the sample to have missed."""
_DELAYS_SHOWN = 25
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
    cohort, timeline, doubt = _current(evidence, cohort.take(supported), timeline.take(supported))
    fade = np.exp((cohort.time - cohort.time[-1]) / _MEMORY)
    timeline = replace(timeline, weight=timeline.weight * fade, stake=timeline.stake * fade)
    if delays := cohort.delays:
        seen, least, most = delays.seen
        doubt = doubt[0] * seen / most, doubt[1] * seen / least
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
        knots=_knots(sample, curve, doubt),
        sets=_sets(sample, levels, doubt[1]),
        support=support,
        since=_moment(cohort.time[0]),
        until=_moment(cohort.time[-1]),
        rows=len(cohort),
        productive=productive,
        unproductive=len(cohort) - productive,
        effective_size=effective_size(timeline.weight),
        prevalence=float(np.average(cohort.productive, weights=timeline.weight)),
        answer_rate=cohort.answer_rate,
        found=evidence.found,
        delays=_delays(delays) if delays else None,
        brier=brier_score(*fitted),
        held_out_brier=next((trial.brier for trial in tried if trial.method == curve.method), None),
        trials=tried,
        reliability=reliability(*fitted, bins=RARE_EDGES),
        missed=None if support.why else _missed(evidence, cohort, timeline),
        monitor=monitor,
        drift=drift,
    )
    return msgspec.structs.replace(fit, fit=fit.digest()), levels.encode()


def is_contradicted(evidence: Evidence) -> bool:
    """Whether the outcomes surely differ from the probabilities that were published."""
    cohort = known_chance(evidence)
    published = np.nan_to_num(evidence.rows["probability"][cohort.rows].astype(np.float64))
    return bool(len(cohort) and _monitor(evidence, cohort, _sample(evidence, cohort, published))[1])


def refused(tenant: str, clock: int, shape: str, refusal: Refusal) -> Fit:
    return Fit(tenant=tenant, time=_moment(clock), shape=shape, refused=refusal.cause, detail=refusal.detail)


def _moment(time: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(time))


def _sample(evidence: Evidence, cohort: Cohort, ranking: Array) -> WeightedSample:
    """With each unreported row counting for as much as its silence says."""
    productive, weight, exposure = cohort.productive, cohort.weight, cohort.exposure
    if cohort.hastened.any() and not cohort.hastened.all():
        # Reviewed rows are known sooner, and must not outweigh others of their ranking for that.
        quick, slow = (
            np.average(exposure[own], weights=weight[own]) for own in (cohort.hastened, ~cohort.hastened)
        )
        weight = np.where(cohort.hastened, weight * slow / quick, weight)
    kept = evidence.rows["kept"][cohort.rows].astype(np.float64)
    spared = np.minimum(kept * np.mean(1 / kept[productive]), 1) if productive.any() else 1
    stake = weight * np.where(productive, 1, spared)
    if (exposure < 1).any():
        hits, counted = weight * productive, weight * exposure
        for _ in range(4):
            probability = rising_ratio(ranking, hits, counted).clip(max=0.995)
            counted = np.where(productive, weight, weight * silent_share(exposure, probability))
        weight = counted
    return WeightedSample(ranking, productive, weight, stake, evidence.rows["account"][cohort.rows])


def _as_drawn(evidence: Evidence, cohort: Cohort, sample: WeightedSample) -> WeightedSample:
    """Weighted as the rows were drawn, so that a few heavy ones cannot hide a change in the many alerts."""
    rows = evidence.rows
    chance = np.where(evidence.covered, 1, rows["propensity"])
    # These alerts are unlike others of their ranking, so they keep their small true share.
    chance[~evidence.covered & np.isin(rows["alert"], (BY_FOREST, FLAGGED))] = (
        evidence.settings.review.sample or 1
    )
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
        # What a ranker, a flag or an amount chose is not typical of its score, and no sample balances it.
        own = evidence.rows[["ranked", "alert"]][cohort.rows]
        rows = rows[~own["ranked"] & ~np.isin(own["alert"], (FLAGGED, BY_LOSS))]
        require_floors(len(rows), int(cohort.productive[rows].sum()))
        requests = rows if cohort.below_line[rows].all() else rows[~cohort.below_line[rows]]
        start = float(np.quantile(ranking[requests], _STRAY_ALERTS, method="lower"))
        rows = rows[ranking[rows] >= start]
    if cohort.highest_unanswered:
        gaps.append("too few of the highest alerts have a known outcome")
        stop = float(ranking[rows].max())
    return rows, Support(start, stop, "; ".join(gaps) or None)


def _current(
    evidence: Evidence, cohort: Cohort, timeline: WeightedSample
) -> tuple[Cohort, WeightedSample, tuple[float, float]]:
    """The rows that speak for the present, and the factors by which the level of their odds is in doubt."""
    events = np.flatnonzero(cohort.productive)[::-1]
    weight = timeline.weight[events]
    enough = np.cumsum(weight) ** 2 / np.cumsum(weight * weight) >= _ENOUGH
    last = latest(cohort.productive, _AFTER_CHANGE[0])
    last = min(last, latest(~cohort.productive if cohort.partial else cohort.below_line, _AFTER_CHANGE[1]))
    last = min(last, latest(~cohort.productive, _AFTER_CHANGE[0]))
    start = min(int(events[enough.argmax()]), last) if enough.any() else 0

    while True:
        recent = timeline.take(slice(start, None))
        curve = fit_method(recent.take(np.argsort(recent.score)), "isotonic")
        drawn = _as_drawn(
            evidence, cohort.take(slice(start, None)), replace(recent, score=curve(recent.score))
        )
        noise = effective_size(timeline.weight[events[events >= start]]) ** -0.5
        later = change_point(drawn, len(drawn) - MIN_ROWS, noise, last - start)
        if not later or start + later > last:
            break
        start += later
    if not later:
        return cohort.take(slice(start, None)), recent, (1, 1)

    # The rows since the change are too few to be fitted alone, so earlier ones are brought to their level.
    since = int(drawn.productive[later:].sum())
    if since < _FEWEST_SINCE:
        raise Refusal(
            CONTRADICTED, f"the productive share has changed, and {since} judgments since are productive"
        )
    factor = odds_factor(drawn.take(slice(later, None))) / odds_factor(drawn.take(slice(later)))
    scale = np.where(np.arange(len(recent)) < later, factor, 1)
    weight = recent.weight * np.where(recent.productive, scale, 1)
    error = float(np.exp(2 / np.sqrt(since)))
    levelled = replace(recent, weight=weight, stake=recent.stake * scale)
    return cohort.take(slice(start, None)), levelled, (1 / error, error)


def _knots(sample: WeightedSample, curve: Curve, doubt: tuple[float, float]) -> Knots:
    ranking = knots(sample, curve)
    bounds = (p * by / (1 - p + p * by) for p, by in zip(band(sample, curve, ranking), doubt, strict=True))
    return Knots(
        ranking.tolist(), *(each.round(12).clip(0, 1).tolist() for each in (curve(ranking), *bounds))
    )


def _sets(sample: WeightedSample, levels: Levels, unreported: float) -> Sets:
    """Probability rises with the ranking, so a threshold on one is a threshold on the other.

    A productive row among the lowest rankings would be heavy, and the sample may have missed it by luck.
    `unreported` is how many times more productive rows there may be.
    """
    score, productive, weight = sample.score, sample.productive, sample.weight
    lowest = -threshold(-score[productive], weight[productive], levels.productive / unreported)
    if (below := score < lowest).any():
        heavy, total = np.average(sample.stake[below], weights=weight[below]), weight[productive].sum()
        luck = np.exp(-levels.productive * total / heavy)  # of drawing none, were the level just met
        missed = _MISSED * luck * heavy / total
        level = levels.productive / unreported * (1 + missed) - missed
        light = (np.cumsum(weight[productive]) <= level * total).sum()
        lowest = min(lowest, score[productive][light]) if level > 0 else 0.0
    highest = threshold(score[~productive], weight[~productive], levels.unproductive)
    return Sets(
        levels.alpha, max(0.0, float(lowest)), min(1.0, highest), levels.productive, levels.unproductive
    )


def _delays(curve: DelayCurve) -> Delays:
    ages = np.linspace(0, curve.ages[-1], _DELAYS_SHOWN)
    return Delays(
        (ages / DAY).round(4).tolist(), curve(ages).round(4).tolist(), curve.reports, Share(*curve.seen)
    )


def _missed(evidence: Evidence, cohort: Cohort, timeline: WeightedSample) -> Share | None:
    """The share of productive transactions that were no alerts. History raises none, so it is left out."""
    live = evidence.rows["history"][cohort.rows] == LIVE
    below = timeline.take(live & cohort.below_line)
    caught = timeline.weight[live & ~cohort.below_line & cohort.productive].sum()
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
