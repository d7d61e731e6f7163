"""Pages of HTML that need nothing else and run no script."""

from collections.abc import Callable
from typing import Any

import jinja2

from worker.report import formats, scorecard

_REASONS = {
    "warming": "The forest is still warming up",
    "no_fit": "There is no fit yet",
    "shape_changed": "The settings have changed since the last fit",
    "no_evidence": "No judgment speaks for these transactions",
    "stale": "The last fit is too old",
}


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("worker.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["scorecard"] = scorecard
    environment.filters |= {
        "percent": _or_unknown(formats.percent),
        "probability": _or_unknown(formats.probability),
        "figure": _or_unknown(formats.figure),
        "wait": _or_unknown(formats.wait),
        "period": _or_unknown(formats.period),
        "count": _or_unknown("{:,.0f}".format),
        "money": _or_unknown("{:,.2f}".format),
        "moment": _or_unknown("{:%Y-%m-%d %H:%M}".format),
        "shown": lambda value, show: _or_unknown(show)(value),
        "reason": lambda reason: _REASONS.get(reason, reason),
    }
    return environment.get_template(template).render(**values)


def _or_unknown(show: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "\N{EN DASH}" if value is None else show(value)
