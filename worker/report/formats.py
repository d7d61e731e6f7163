"""How a page writes numbers and times."""

from collections.abc import Sequence
from datetime import datetime


def percent(share: float) -> str:
    """Three significant digits, so that a small share is never shown as 0%."""
    return f"{float(f'{100 * share:.3g}'):.10f}".rstrip("0").rstrip(".") + "%"


def probability(value: float) -> str:
    """Two digits, and never rounded to certainty."""
    if value < 0.99:
        return percent(float(f"{value:.2g}"))
    return "100%" if value == 1 else f"{min(value, 0.999):.1%}"


def figure(value: float) -> str:
    return f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.3f}"


def wait(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds else "at once"


def period(ends: Sequence[datetime | str]) -> str:
    first, last = (str(end)[:10] for end in ends)
    return first if first == last else f"{first} to {last}"
