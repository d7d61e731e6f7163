"""The report as one page of HTML that needs nothing else and runs no script."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import jinja2

from worker.report.canvas import percent
from worker.report.charts import charts
from worker.report.replayed import Replayed

_REASONS = {
    "warming": "The forest is still warming up",
    "no_fit": "There is no fit yet",
    "shape_changed": "The settings have changed since the last fit",
    "no_evidence": "No judgment speaks for these transactions",
    "stale": "The last fit is too old",
}


def render(replayed: Replayed, note: str | None) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "percent": _or_unknown(percent),
        "probability": _or_unknown(_probability),
        "count": _or_unknown("{:,}".format),
        "money": _or_unknown("{:,.2f}".format),
        "figure": _or_unknown("{:.2f}".format),
        "moment": _or_unknown("{:%Y-%m-%d %H:%M}".format),
        "reason": lambda reason: _REASONS.get(reason, reason),
    }
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(**replayed._asdict(), note=note, charts=charts)


def _probability(value: float) -> str:
    """Two digits, and never rounded to certainty."""
    if value < 0.99:
        return percent(float(f"{value:.2g}"))
    return "100%" if value == 1 else f"{min(value, 0.999):.1%}"


def _or_unknown(show: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "\N{EN DASH}" if value is None else show(value)
