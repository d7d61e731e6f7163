"""One tenant's charts against the labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from worker.report import canvas
from worker.report.canvas import BLUE, GREEN, GREY, INK, ORANGE, PALE, PAPER, Chart

_WEEKS_DRAWN = 260


def drawn(backtest: dict[str, Any]) -> Iterator[Chart]:
    if backtest["productive"] and backtest.get("capacities"):
        yield _capacity(backtest["capacities"])
    if backtest["productive"] and backtest.get("weeks"):
        yield _weeks(backtest["weeks"][-_WEEKS_DRAWN:])
    if backtest["curves"]:
        yield _precision_recall(backtest)


def _capacity(capacities: list[dict[str, Any]]) -> Chart:
    [axes], per_day = canvas.panels(), [each["per_day"] for each in capacities]
    # A logarithmic axis of matplotlib's own is slow to draw.
    places = np.log(per_day)
    for side, name, label, color, width in (
        ("alerts", "recall", "Recall", BLUE, 1.8),
        ("alerts", "precision", "Precision", ORANGE, 1.1),
        ("amount", "recall", "Recall by amount", GREY, 1.1),
    ):
        shares = np.array([each[side][name] for each in capacities], float)
        axes.plot(places, shares, "o-", color=color, lw=width, ms=3, label=label, clip_on=False)
    apart = np.diff(places, prepend=-np.inf) > np.ptp(places) / 14
    axes.set_xticks(places[apart], [f"{count:,}" for count in np.array(per_day)[apart]])
    axes.set(ylim=(0, 1.02), xlabel="Reviews a day")
    canvas.shares(axes.yaxis)
    reading = "More reviews catch more frauds, and fewer of them pay. The table below has the figures."
    return Chart("What each daily capacity catches", reading, canvas.svg(axes))


def _weeks(weeks: list[dict[str, Any]]) -> Chart:
    [axes] = canvas.panels()
    mondays = np.array([week["monday"] for week in weeks], "M8[D]")
    every = np.arange(mondays[0], mondays[-1] + 8, 7)[-_WEEKS_DRAWN - 1 :]
    known = dict(zip(mondays, weeks, strict=True))
    for name, label, color in ("productive", "Missed", PALE), ("caught", "Caught", BLUE):
        counts = [known[monday][name] if monday in known else 0 for monday in every[:-1]]
        axes.stairs(counts, every, fill=True, color=color, lw=0, label=label)
    axes.set_ylabel("Frauds")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    canvas.dates(axes.xaxis)
    reading = "Each week's frauds, and how many were alerts. The first and last weeks may be partial."
    return Chart("Week by week", reading, canvas.svg(axes))


def _precision_recall(backtest: dict[str, Any]) -> Chart:
    [axes] = canvas.panels()
    for name, color in ("probability", BLUE), ("score", INK), ("amount", GREY), ("baseline", GREEN):
        if curve := backtest["curves"].get(name):
            width = 1.8 if name == "probability" else 1.1
            axes.plot(curve["recall"], curve["precision"], color=color, lw=width, label=name.capitalize())
    alerts = backtest["at_budget"]["alerts"]
    if alerts["precision"] is not None:
        axes.plot(
            alerts["recall"],
            alerts["precision"],
            "o",
            color=ORANGE,
            mec=PAPER,
            ms=7,
            label="Alerts",
            clip_on=False,
        )
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
    canvas.shares(axes.xaxis)
    canvas.shares(axes.yaxis)
    reading = (
        "Reviewing from the top, sorted by each in turn. Higher is better; the dot is the alerts raised."
    )
    return Chart("Precision and recall", reading, canvas.svg(axes))
