"""A backtest's main figures under their names, and what can be concluded from them."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from worker.report.formats import figure, percent

Standing = Literal["ahead", "behind", "unclear", "unknown"]

SIDES = {
    "alerts": "oddsmith",
    "amount": "By amount",
    "baseline": "By baseline",
    "flags": "Your flags",
    "together": "With your flags",
}
WORDS = {
    "ahead": "better",
    "behind": "worse",
    "unclear": "too close to call",
    "unknown": "too few cases to tell",
}
RIVALS = {"amount": "sorting by amount", "baseline": "your baseline"}
"""Those that get as many alerts as oddsmith. Flags choose first, so no win or loss against them is fair."""

# By the first part of a figure's key: its name, a plainer one for a verdict, its meaning, and how to show it.
_FIGURES: dict[str, tuple[str, str, str, Callable[[float], str]]] = {
    "recall": ("Recall", "frauds caught", "the share of frauds that were alerts", percent),
    "precision": ("Precision", "alerts that were right", "the share of alerts that were frauds", percent),
    "money": ("{} caught", "{} caught", "the alerts' share of the frauds' amounts", percent),
    "accounts": ("Accounts caught", "accounts caught", "of those with a fraud, by an alert on one", percent),
    "average_precision": (
        "Average precision of {}",
        "overall order by {}",
        "how well it puts frauds first; 1 is perfect",
        figure,
    ),
    "predicted_over_actual": (
        "Predicted over actual",
        "",
        "frauds expected over frauds seen; 1 is exact",
        figure,
    ),
}
_TRUE_ENOUGH = 1.25
"""Probabilities within this factor of the truth serve."""


class Cell(NamedTuple):
    value: float | None
    interval: list[float] | None = None
    lead: list[float] | None = None
    """The interval of our side's figure less this one."""


class Line(NamedTuple):
    name: str
    plainly: str
    meaning: str
    show: Callable[[float], str]
    sides: dict[str, Cell]


def lines(backtest: dict[str, Any]) -> dict[str, Line]:
    card = backtest.get("scorecard") or _without_intervals(backtest)
    named = {}
    for kind, (name, plainly, meaning, show) in _FIGURES.items():
        for key in (key for key in card if key.partition(":")[0] == kind):
            detail = key.partition(":")[2]
            sides = {side: Cell(**own) for side, own in card[key].items()}
            named[key] = Line(
                name.format(detail or "Money"), plainly.format(detail or "money"), meaning, show, sides
            )
            meaning = ""
    return named


def _without_intervals(backtest: dict[str, Any]) -> dict[str, Any]:
    """From the figures that release 0.1 wrote."""
    budget, areas = backtest["at_budget"], backtest["average_precision"]
    values = {name: {side: own[name] for side, own in budget.items()} for name in ("recall", "precision")}
    for ours in ("probability", "score"):
        values[f"average_precision:{ours}"] = {side: areas.get(side, areas[ours]) for side in budget}
    values["predicted_over_actual"] = {"alerts": backtest["calibration"]["predicted_over_actual"]}
    return {key: {side: {"value": value} for side, value in own.items()} for key, own in values.items()}


def standing(lead: list[float] | None) -> Standing:
    if lead is None:
        return "unknown"
    return "unclear" if lead[0] <= 0 <= lead[1] else "ahead" if lead[0] > 0 else "behind"


def against(card: dict[str, Line], rival: str, ours: str = "alerts") -> dict[Standing, list[str]]:
    """The figures in which `ours` is surely ahead of a rival, surely behind, and so on."""
    names: dict[Standing, list[str]] = {"ahead": [], "behind": [], "unclear": [], "unknown": []}
    for key, line in card.items():
        # More is better in every figure but this.
        theirs = None if key == "predicted_over_actual" else line.sides.get(rival)
        if theirs and theirs.value is not None and line.sides[ours].value is not None:
            same = theirs.value == line.sides[ours].value
            names["unclear" if same else standing(theirs.lead)].append(line.plainly)
    return {key: own for key, own in names.items() if own}


def honesty(ratio: Cell) -> str:
    """What predicted over actual says of the probabilities."""
    if ratio.interval is None:
        return "cannot be judged with any certainty"
    low, high = ratio.interval
    if low >= 1 / _TRUE_ENOUGH and high <= _TRUE_ENOUGH:
        return "are about right"
    if low > 1 or high < 1:
        return "run high" if low > 1 else "run low"
    return "may be right, but there are too few frauds to be sure"
