"""Simulated rankings whose true probability is known, to check bounds and conformal sets against.

Fraud comes in bursts on one account, and a burst's rankings are alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from worker.engine.scoring.calibrator import Calibrator
from worker.engine.state.layouts import DECISION, REMEMBERED
from worker.numeric import Array
from worker.refit.build_fit import build_fit
from worker.refit.evidence import Evidence
from worker.refit.weighting import weigh
from worker.settings import TenantSettings
from worker.settings.duration import SECOND
from worker.wire.batch import PRODUCTIVE, UNPRODUCTIVE
from worker.wire.outgoing import MAY_BE_PRODUCTIVE, MAY_BE_UNPRODUCTIVE

SHAPE = "5" * 64
BURST = 4
LINE = 2.33


@dataclass(frozen=True)
class World:
    """Each transaction has a hidden normal value. Fraud's is `shift` higher, but for a `hidden` share."""

    shift: float
    hidden: float = 0.0
    rate: float = 0.01

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array, Array]:
        """Hidden values, labels and accounts."""
        value, account = rng.standard_normal(rows), rng.integers(2**62, size=rows)
        sizes = rng.geometric(1 / BURST, rng.poisson(rows * self.rate / BURST))
        burst = np.repeat(np.arange(len(sizes)), sizes)
        fraud = (rng.integers(rows, size=len(sizes))[burst] + 7 * np.arange(len(burst))) % rows
        centre = 0.6 * rng.standard_normal(len(sizes)) + self.shift * (rng.random(len(sizes)) >= self.hidden)
        value[fraud], account[fraud] = (
            centre[burst] + 0.8 * value[fraud],
            rng.integers(2**62, size=len(sizes))[burst],
        )
        productive = np.zeros(rows, bool)
        productive[fraud] = True
        return value, productive, account

    def truth(self, value: Array) -> Array:
        ratio = self.hidden + (1 - self.hidden) * np.exp(self.shift * (value - self.shift / 2))
        odds = ratio * self.rate / (1 - self.rate)
        return odds / (1 + odds)


WORLDS = {"weak": World(1.5), "strong": World(3.0), "part hidden": World(4.0, hidden=0.3)}


def ranking_of(value: Array) -> Array:
    return expit(np.arcsinh(value - 1)).round(6)


def remembered(world: World, rng: np.random.Generator, rows: int, judge: str, start: int = 0) -> Array:
    """What a tenant would hold of `rows` decisions, one a second: its reviews, or every outcome, thinned."""
    value, productive, account = world.draw(rng, rows)
    alert = value > LINE
    if judge == "selected":
        chance = np.where(alert, 1, 0.0025 + 0.00055 / norm.sf(np.minimum(value, LINE)))
    else:
        chance = np.where(alert | productive, 1, 0.1)
    drawn = np.flatnonzero(rng.random(rows) < chance)
    records = np.zeros(len(drawn), REMEMBERED)
    records["time"], records["account"], records["alert"] = (
        (start + drawn) * SECOND,
        account[drawn],
        alert[drawn],
    )
    records["score"] = records["ranking"] = ranking_of(value[drawn])
    records["label"] = np.where(productive[drawn], PRODUCTIVE, UNPRODUCTIVE)
    records["weight"] = records["kept"] = records["propensity"] = 1
    records["propensity" if judge == "selected" else "kept"] = chance[drawn]
    records["sampled"], records["probability"] = ~alert[drawn] & (judge == "selected"), np.nan
    return records


def evidence_of(records: Array, judge: str = "selected", **changes: object) -> Evidence:
    now = int(records["time"].max(initial=0))
    settings = TenantSettings.from_dict({"labels": {"coverage": "all" if judge == "all" else "requested"}})
    covered = np.full(len(records), judge == "all")
    evidence = Evidence(
        tenant="t",
        shape=SHAPE,
        settings=settings,
        offset=0,
        rows=records,
        calibrates=np.ones(len(records), bool),
        covered=covered,
        features=np.zeros(0),
        columns=(),
        clock=now,
        silent_before=0,
        first_unjudged=now + 1,
        state=b"",
        ranker=None,
        unseen=0,
        judged=0,
        contested=0,
    )
    return replace(evidence, **changes)


def scores(records: Array) -> Array:
    return records["score"].astype(np.float64).round(6)


def refit(evidence: Evidence):
    cohort = weigh(evidence)
    return build_fit(evidence, cohort, scores(evidence.rows)[cohort.rows], None)


def read(fit, ranking: Array) -> Array:
    decisions = np.zeros(len(ranking), DECISION)
    decisions["ranking"] = ranking
    Calibrator(fit, SHAPE).read(decisions)
    return decisions


def bounds_by_decade(world: World, judge: str, rows: int, seeds: int) -> Iterator[tuple[int, float, float]]:
    """For each decade of probability: its exponent, the coverage, and the median excess width.

    Coverage is the lesser of that among the rows whose truth, and whose published probability, is in the
    decade. The width needed at a ranking is that of the narrowest fixed interval about the probability
    that would have held the truth in 95% of the draws.
    """
    value = np.linspace(-3.5, world.shift + 2.5, 600)
    truth = world.truth(value)
    density = norm.pdf(value) / (1 - truth)
    fits = (
        refit(evidence_of(remembered(world, np.random.default_rng(s), rows, judge), judge))[0]
        for s in range(seeds)
    )
    decisions = np.array([read(fit, ranking_of(value)) for fit in fits])
    covered = (decisions["low"] <= truth) & (truth <= decisions["high"])
    needed = 2 * np.quantile(np.abs(decisions["probability"] - truth), 0.95, axis=0)
    excess = np.median(decisions["high"] - decisions["low"], axis=0) / needed
    decade, published = (np.floor(np.log10(p)).clip(min=-5) for p in (truth, decisions["probability"]))
    for each in np.unique(decade):
        own = decade == each
        shares = [np.broadcast_to(inside * density, covered.shape) for inside in (own, published == each)]
        # A decade that one stray draw reaches says nothing about a rate of 95%.
        coverage = min(np.average(covered, weights=s) for s in shares if s.any(axis=1).mean() > 0.5)
        typical = np.quantile(excess[own], 0.5, weights=density[own], method="inverted_cdf")
        yield int(each), float(coverage), float(typical)


def conformal_coverage(worlds: list[World], judge: str, rows: int, seed: int, lag: int = 3) -> Array:
    """A refit after each world's `rows`, on judgments `lag` refits late.

    Shape (worlds, 5): unproductive rows, and those covered; the same for productive; sets of both labels.
    """
    rng, held, fit, state = np.random.default_rng(seed), [], None, b""
    counts = np.zeros((len(worlds), 5))
    for step, world in enumerate(worlds):
        held.append(remembered(world, rng, rows, judge, start=step * rows))
        if fit is not None:
            issued = read(fit, scores(held[-1]))
            held[-1]["plausible"], held[-1]["probability"] = issued["plausible"], issued["probability"]
            value, productive, _ = world.draw(rng, rows)
            sets = read(fit, ranking_of(value))["plausible"]
            right = sets & np.where(productive, MAY_BE_PRODUCTIVE, MAY_BE_UNPRODUCTIVE) != 0
            both = sets == MAY_BE_PRODUCTIVE | MAY_BE_UNPRODUCTIVE
            counts[step] = np.sum(
                [~productive, ~productive & right, productive, productive & right, both], axis=1
            )
        if step >= lag:
            judged = np.concatenate(held[: step + 1 - lag])
            fit, state = refit(evidence_of(judged, judge, state=state, clock=(step + 1) * rows * SECOND))
    return counts
