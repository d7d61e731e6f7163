"""A replay as the terminal shows it: progress, then the summary."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

_TENANTS_SHOWN = 5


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
    # Where tenants differ in their rivals, the figures of all rows leave some out.
    apart = [(name, own) for name, own in backtest["tenants"].items() if _rivals(own) != _rivals(backtest)]
    for name, own in apart[:_TENANTS_SHOWN]:
        console.print(f"\nTenant {name!r}: {own['rows']:,} rows, {own['productive']:,} of them productive")
        console.print(_comparison(own))
    if len(apart) > _TENANTS_SHOWN:
        console.print(f"{len(apart) - _TENANTS_SHOWN:,} more have a baseline; see summary.json.")


def _rivals(backtest: dict[str, Any]) -> list[str]:
    return [name for name in backtest["at_budget"] if name != "alerts"]


def _comparison(backtest: dict[str, Any]) -> Table:
    rivals = _rivals(backtest)
    precision, budget = backtest["average_precision"], backtest["at_budget"]
    rows = [
        *(
            (f"Average precision of {ours}", *(_figure(precision[side]) for side in (ours, *rivals)))
            for ours in ("probability", "score")
        ),
        *(
            (title, *(_figure(budget[side][name], ".2%") for side in ("alerts", *rivals)))
            for name, title in (
                ("share", "Alert share"),
                ("recall", "Recall of alerts"),
                ("precision", "Precision of alerts"),
            )
        ),
    ]
    calibration = backtest["calibration"]
    rows += [
        ("Rows with a probability", _figure(calibration["rows_with_probability"], ".1%")),
        ("Predicted over actual", _figure(calibration["predicted_over_actual"], ".2f")),
        ("Brier score", _figure(calibration["brier"], ".5f")),
        ("Brier score of the base rate", _figure(calibration["base_rate_brier"], ".5f")),
    ]
    return table(("", "oddsmith", *(f"by {name}" for name in rivals)), rows)


def table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> Table:
    """Names down the left, figures to the right."""
    grid = Table(box=None)
    for place, heading in enumerate(headings):
        grid.add_column(heading, justify="right" if place else "left")
    for row in rows:
        grid.add_row(*map(Text, row))
    return grid


def _figure(value: float | None, form: str = ".3f") -> str:
    return "unknown" if value is None else format(value, form)
