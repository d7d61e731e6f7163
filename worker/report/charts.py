"""One tenant's charts. Each has a bounded number of marks, however many decisions there are."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from worker.report import backtest_charts, canvas
from worker.report.canvas import BLUE, GREY, INK, ORANGE, PALE, PAPER, Chart
from worker.report.contents import PastFit, Tenant
from worker.wire.fit import Fit, Knots

_LATEST = 20_000
_BARS = 50
_PERIODS = 40
_ALERTS_A_PERIOD = 25
_FITS_DRAWN = 150
_LEAST_SHARE = 1e-4


def of_backtest(tenant: Tenant) -> list[Chart]:
    with canvas.style():
        return list(backtest_charts.drawn(tenant.backtest)) if tenant.backtest else []


def of_model(tenant: Tenant) -> list[Chart]:
    """Those that the tenant has the data for."""
    with canvas.style():
        return list(_drawn(tenant))


def _drawn(tenant: Tenant) -> Iterator[Chart]:
    fit, scored = tenant.fit, tenant.decisions.drop_nulls("ranking")
    if fit and fit.knots:
        yield _reliability(fit, fit.knots)
        yield _fitted_map(fit, fit.knots)
    if len(scored):
        yield _distribution(scored.tail(_LATEST), tenant.budget)
        yield _alert_share(scored, tenant.budget)
    if any(past.refused is None for past in tenant.history):
        yield _history(tenant.history)


def _floor(knots: Knots) -> float:
    """The power of ten at which an axis of probability starts."""
    return float(10 ** np.floor(np.log10(np.clip(min(knots.probability), _LEAST_SHARE, 0.01))))


def _reliability(fit: Fit, knots: Knots) -> Chart:
    [axes], floor = canvas.panels(), _floor(knots)
    axes.fill_between(
        knots.probability, np.maximum(knots.low, floor), knots.high, color=PALE, lw=0, label="95% bounds"
    )
    axes.plot([floor, 1], [floor, 1], color=GREY, lw=1, ls="--")
    for label, bins, color in (
        ("Fitted on", fit.reliability or [], BLUE),
        ("As published", fit.monitor.reliability if fit.monitor else [], ORANGE),
    ):
        points = np.array([(part.predicted, part.observed) for part in bins if part.rows], float).reshape(
            -1, 2
        )
        seen, shown = points[:, 1] >= floor, np.maximum(points, floor)
        if len(points):
            axes.plot(*shown[seen].T, "o", color=color, mec=PAPER, mew=0.6, ms=6, label=label, clip_on=False)
            axes.plot(*shown[~seen].T, "v", color=color, mfc="none", clip_on=False)
    axes.set(
        xscale="log",
        yscale="log",
        xlim=(floor, 1),
        ylim=(floor, 1),
        xlabel="Probability",
        ylabel="Share that was fraud",
    )
    canvas.shares(axes.xaxis, log=True)
    canvas.shares(axes.yaxis, log=True)
    reading = (
        "Transactions grouped by probability. True ones lie on the diagonal; triangles are below the scale."
    )
    return Chart("Reliability", reading, canvas.svg(axes))


def _fitted_map(fit: Fit, knots: Knots) -> Chart:
    [axes], floor = canvas.panels(), _floor(knots)
    # Straight lines between knots are curves on this axis.
    rankings = np.union1d(np.linspace(0, 1, 200), knots.ranking)
    if fit.support:
        rankings = np.unique(rankings.clip(fit.support.start, fit.support.stop))
    low, probability, high = (
        np.interp(rankings, knots.ranking, line) for line in (knots.low, knots.probability, knots.high)
    )
    axes.fill_between(rankings, *np.maximum([low, high], floor), color=PALE, lw=0, label="95% bounds")
    axes.plot(rankings, np.maximum(probability, floor), clip_on=False, color=BLUE, label="Probability")
    axes.set(
        yscale="log",
        xlim=(0, 1),
        ylim=(floor, 1),
        xlabel="Ranker's output" if fit.ranker else "Forest's score",
    )
    canvas.shares(axes.yaxis, log=True)
    return Chart(
        "The fitted map",
        "The last fit: the probability that it gives, wherever it has evidence.",
        canvas.svg(axes),
    )


def _distribution(latest: pl.DataFrame, budget: float | None) -> Chart:
    # Rankings from before the ranker came, or went, are on another scale.
    ranked = latest["ranking"] != latest["score"]
    by_ranker = bool(ranked.tail(20).any())
    latest = latest.filter(ranked == by_ranker)
    panels = canvas.panels(1 + by_ranker)
    for axes, name, label in zip(
        panels, ("score", "ranking"), ("Forest's score", "Ranker's output"), strict=False
    ):
        _histogram(axes, latest, name, ticks=3 if by_ranker else 6)
        axes.set_xlabel(label, labelpad=1 if by_ranker else 4)
    if budget:
        line = np.quantile(latest["ranking"].to_numpy(), 1 - budget)
        panels[-1].axvline(line, color=INK, lw=1.1, ls="--", label="Alert line")
    reading = f"The latest {len(latest):,} decisions. Those above a line become alerts, and the line moves."
    return Chart("Scores and the alert line", reading, canvas.svg(panels[-1]))


def _histogram(axes: Axes, decisions: pl.DataFrame, name: str, ticks: int) -> None:
    for rows, color, label in (decisions, PALE, "Decisions"), (decisions.filter("alert"), ORANGE, "Alerts"):
        axes.stairs(
            *np.histogram(rows[name].to_numpy(), _BARS, (0, 1)), fill=True, color=color, lw=0, label=label
        )
    axes.set(yscale="log", xlim=(0, 1), ylim=(0.7, 1.5 * len(decisions)))
    canvas.counts(axes.yaxis, ticks)


def _alert_share(scored: pl.DataFrame, budget: float | None) -> Chart:
    """Periods hold equal numbers of decisions and sit at their median time, which no stray one moves."""
    [axes] = canvas.panels()
    count = int(np.clip(len(scored.filter("alert")) // _ALERTS_A_PERIOD, 1, _PERIODS))
    period = (pl.int_range(pl.len()) * count // pl.len()).alias("period")
    periods = scored.group_by(period).agg(pl.col("time").median(), pl.col("alert").mean()).sort("period")
    shares = periods["alert"].to_numpy()
    axes.plot(
        periods["time"].to_numpy(), shares, "o-", color=ORANGE, ms=3, lw=1.4, label="Alerts", clip_on=False
    )
    if budget is not None:
        axes.axhline(budget, color=INK, lw=1.1, ls="--", label="Budget")
    axes.set_ylim(0, min(1, max(2 * (budget or 0), 1.1 * shares.max(), _LEAST_SHARE)))
    canvas.dates(axes.xaxis)
    canvas.shares(axes.yaxis)
    reading = f"The share alerted in each run of about {len(scored) // count:,} decisions, after warm-up."
    return Chart("Alerts against the budget", reading, canvas.svg(axes))


def _history(history: list[PastFit]) -> Chart:
    [axes] = canvas.panels()
    kinds = (
        ("On the forest", "o", GREY, [past for past in history if not past.refused and not past.ranker]),
        ("On a ranker", "o", BLUE, [past for past in history if not past.refused and past.ranker]),
        ("Refused", "x", ORANGE, [past for past in history if past.refused]),
    )
    for label, marker, color, fits in kinds:
        if fits := fits[:: -(len(fits) // _FITS_DRAWN + 1)]:
            times = np.array([past.time.replace(tzinfo=None) for past in fits], "M8[us]")
            shares = [past.prevalence or 0 for past in fits]
            axes.plot(times, shares, marker, color=color, ms=4, label=label, clip_on=False)
    axes.set_ylim(0, min(1, 1.15 * max(past.prevalence or _LEAST_SHARE for past in history)))
    canvas.dates(axes.xaxis)
    canvas.shares(axes.yaxis)
    reading = "Each fit's estimate of the share of fraud. A refit with too little evidence is refused."
    return Chart("History of fits", reading, canvas.svg(axes))
