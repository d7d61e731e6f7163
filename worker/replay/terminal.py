"""A replay as the terminal shows it: progress, then the summary."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

_TENANTS_SHOWN = 5
_CURRENCIES_SHOWN = 3
_SIDES = {"alerts": "oddsmith", "flags": "your flags", "together": "with flags"}


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], object]]:
    """A bar on standard error. Gives the function that moves it on by some rows."""
    console = Console(stderr=True)
    # A log file wants a line now and then, and a terminal a moving bar.
    with tqdm(
        total=total, unit=" rows", unit_scale=True, mininterval=0.1 if console.is_terminal else 5
    ) as bar:
        yield bar.update


def show(summary: dict[str, Any], folder: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    counts = ", ".join(f"{summary[kind]:,} {kind}" for kind in ("decisions", "reviews", "fits", "rejected"))
    console.print(f"{counts}, in {folder}")
    for reason, count in summary["rejections"].items():
        console.print(f"  {count:,} rejected as {reason}")
    lacking = [status for status in summary.get("tenants", {}).values() if status["reason"]]
    for status in lacking[:_TENANTS_SHOWN]:
        advice = status["advice"]
        console.print(
            f"  Tenant {status['tenant']!r} ends with no probability ({status['reason']}): {advice}"
        )
    if len(lacking) > _TENANTS_SHOWN:
        console.print(f"  So do {len(lacking) - _TENANTS_SHOWN:,} more; see summary.json.")
    if backtest := summary.get("backtest"):
        _show_backtest(console, backtest)


def _show_backtest(console: Console, backtest: dict[str, Any]) -> None:
    console.print(
        f"\nBacktest on {backtest['rows']:,} rows, {backtest['productive']:,} of them productive "
        f"(judging {backtest['judge']}, labels {backtest['label_delay']} late)"
    )
    console.print(_comparison(backtest))
    if backtest["productive"] and backtest["capacities"]:
        console.print("\nThe best of each tenant's day, in hindsight, after the sample has had its part:")
        console.print(_capacities(backtest))
    # Where tenants differ in their rivals, the figures of all rows leave some out.
    apart = [
        (name, own)
        for name, own in backtest["tenants"].items()
        if _has_baseline(own) != _has_baseline(backtest)
    ]
    for name, own in apart[:_TENANTS_SHOWN]:
        console.print(f"\nTenant {name!r}: {own['rows']:,} rows, {own['productive']:,} of them productive")
        console.print(_comparison(own))
    if len(apart) > _TENANTS_SHOWN:
        console.print(f"{len(apart) - _TENANTS_SHOWN:,} more have a baseline; see summary.json.")


def _has_baseline(backtest: dict[str, Any]) -> bool:
    return "baseline" in backtest["at_budget"]


def _comparison(backtest: dict[str, Any]) -> Table:
    budget, card, calibration = backtest["at_budget"], backtest["scorecard"], backtest["calibration"]

    def estimated(title: str, figure: str, form: str) -> tuple[str, ...]:
        sides = card[figure]
        ends = " to ".join(format(end, form) for end in sides["alerts"]["interval"] or ())
        ours, *others = (_figure(sides[side]["value"], form) if side in sides else "" for side in budget)
        return title, ours, ends, *others

    def counted(title: str, show: Callable[[dict[str, Any]], str]) -> tuple[str, ...]:
        ours, *others = ("" if own["rows"] is None else show(own) for own in budget.values())
        return title, ours, "", *others

    def money(currency: str) -> Iterator[tuple[str, ...]]:
        yield estimated(f"{currency or 'Money'} caught, share", f"money:{currency}", ".1%")
        yield counted("  caught", lambda own: f"{own['money'][currency]['caught']:,.0f}")
        yield counted("  missed", lambda own: f"{own['money'][currency]['missed']:,.0f}")

    rows = [
        estimated("Average precision of probability", "average_precision:probability", ".3f"),
        estimated("Average precision of score", "average_precision:score", ".3f"),
        counted("Alert share", lambda own: _figure(own["share"], ".2%")),
        estimated("Recall of alerts", "recall", ".1%"),
        estimated("Precision of alerts", "precision", ".1%"),
        *(row for currency in list(budget["alerts"]["money"])[:_CURRENCIES_SHOWN] for row in money(currency)),
        estimated("Accounts caught", "accounts", ".1%"),
        counted("Median hours to catch one", lambda own: _hours(own["accounts"]["median_seconds"])),
        ("Rows with a probability", _figure(calibration["rows_with_probability"], ".1%")),
        estimated("Predicted over actual", "predicted_over_actual", ".2f"),
        ("Brier score", _figure(calibration["brier"], ".5f")),
        ("Brier score of the base rate", _figure(calibration["base_rate_brier"], ".5f")),
    ]
    ours, *others = (_SIDES.get(side, f"by {side}") for side in budget)
    return table(("", ours, "95% interval", *others), rows)


def _capacities(backtest: dict[str, Any]) -> Table:
    currency = next(iter(backtest["at_budget"]["alerts"]["money"]))
    rows = [
        (
            f"{each['per_day']:,}",
            _figure(each["alerts"]["recall"], ".1%"),
            _figure(each["alerts"]["precision"], ".1%"),
            f"{each['alerts']['money'][currency]['caught']:,.0f}",
        )
        for each in backtest["capacities"]
    ]
    return table(("review.per_day", "recall", "precision", f"{currency or 'money'} caught"), rows)


def _hours(seconds: float | None) -> str:
    return _figure(seconds and seconds / 3600, ",.1f")


def table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> Table:
    """Names down the left, figures to the right."""
    grid = Table(box=None)
    for place, heading in enumerate(headings):
        grid.add_column(Text(heading), overflow="fold", justify="right" if place else "left")
    for row in rows:
        grid.add_row(*map(Text, row))
    return grid


def _figure(value: float | None, form: str = ".3f") -> str:
    return "unknown" if value is None else format(value, form)
