"""What stands behind an alert, in figures and in words."""

from collections.abc import Sequence
from functools import cache
from math import isnan, nan
from typing import Any

import numpy as np

from worker.engine.state.layouts import BY_LOSS, FLAGGED
from worker.features.axes import Axes
from worker.features.feature import Cite, Feature
from worker.features.layout import Layout
from worker.forest import Forest
from worker.numeric import Array, bfloat, inner, kernel
from worker.ranker import Ranker
from worker.wire.json_column import JsonColumn
from worker.wire.outgoing import Cause

_MOST = 4
_LEAST_SHARE, _MOSTLY = 0.05, 1 / 3
_SIGN = 0.25
"""The sign of a known pattern competes for its place as if its share were this much larger."""

_OF_LIMIT = Feature(
    "amount_over_limit",
    "percent",
    nan,
    "structuring",
    "The amount is {}% of the reporting limit.",
    cite=Cite("limit", 75, unless="near_limit", sign=True),
)
_TOGETHER = "No one thing stands out, but taken together its features are among the most suspicious."
_ORDINARY = {
    FLAGGED: "Your own rules flagged it. Nothing else about it stands out.",
    BY_LOSS: "No one thing stands out, but its probability times its amount is among the highest.",
}
_COUNTED = ("accounts", "transactions", "judgments")
_RULE = np.dtype(
    [("fact", "i8"), ("above", "f8"), ("below", "f8"), ("unless", "i8"), ("sign", "?"), ("ordinary", "?")]
)


def credit_of_forest(forest: Forest, axes: Axes, values: Array) -> Array:
    """What each feature adds to each row's score, against a transaction whose every feature is neutral."""
    return axes.attribute(values, forest.explain(axes.coordinates(values), np.zeros(axes.count)))


def of(
    layout: Layout, values: Array, credit: Array, decisions: Array, ranker: Ranker | None, inputs: Array
) -> list[list[Cause]]:
    """Each row's causes. `values` are its features and then its share of the reporting limit.

    `credit` is the forest's. A `ranker` reads `inputs`, and its credit to the score is passed on by that.
    """
    features, rules, usual = _rules(layout)
    if ranker:
        credit = passed_on(ranker.explain(bfloat.unpack(inputs)), credit)
        usual = _typical(usual, ranker.baseline)
    causes: list[list[Cause]] = [[] for _ in values]
    for row, column, observed, share, odd in _leading(credit, values, usual, rules):
        feature, against = features[column], usual.item(column)
        sentence = (feature.cite.sentence or feature.sentence) if odd else feature.cite.ordinary
        if isnan(against) and "{usual}" in sentence:
            sentence = feature.sentence
        text = sentence.format(written(feature, observed), usual=written(feature, against))
        causes[row].append(Cause(feature.name, _figure(observed), _figure(against), share, text))
    return [
        sorted(own, key=lambda cause: -cause.share)
        or [Cause("score", score, None, 1.0, _ORDINARY.get(alert, _TOGETHER))]
        for own, score, alert in zip(
            causes, decisions["score"].tolist(), decisions["alert"].tolist(), strict=True
        )
    ]


@kernel
def passed_on(own: Array, forests: Array) -> Array:
    """A ranker's credit, with that of the score shared among the features as the forest's own is."""
    credit = own[:, 1:].copy()
    for row, raised in enumerate(np.maximum(forests, 0.0)):
        credit[row] += own[row, 0] / max(raised.sum(), 1e-12) * raised
    return credit


@kernel
def _typical(neutral: Array, baseline: Array) -> Array:
    """The ranker's baseline, but for a ratio, which says by itself what it is compared with."""
    usual = neutral.copy()
    for column, value in enumerate(baseline[1:]):
        if neutral[column] != 1 and not np.isnan(value):
            usual[column] = value
    return usual


@cache
def _rules(layout: Layout) -> tuple[Sequence[Feature], Array, Array]:
    """What may be cited, each one's Cite as a record, and its neutral value."""
    features, facts = (*layout.features, _OF_LIMIT), dict[str, int]()
    rules = [
        (
            facts.setdefault(cite.fact or name, len(facts)),
            cite.above,
            cite.below,
            layout.at.get(cite.unless, -1),
            cite.sign,
            bool(cite.ordinary),
        )
        for name, *_, cite in features
    ]
    return features, np.array(rules, _RULE), np.array([feature.neutral for feature in features], np.float64)


@inner
def _oddness(value: float, usual: float, rule: Any) -> float:
    """From 1 up for a value that is past its bound and differs from the usual by half of it; else 0."""
    if np.isnan(value) or value == usual or abs(value - usual) < abs(usual) / 2:
        return 0.0
    if value >= rule.above and not value < usual:
        bound = np.fmax(rule.above, usual)
        return float(value / bound) if bound > 0 else 1.0
    if value <= rule.below and not value > usual:
        bound = np.fmin(rule.below, usual)
        return float(bound / value) if value > 0 else 1.0
    return 0.0


@kernel
def _leading(
    credit: Array, values: Array, usual: Array, rules: Array
) -> list[tuple[int, int, float, float, bool]]:
    """For each row's leading facts: the row, its oddest column, that value, the share, and whether it is odd.

    A share is of all that raised the row, so those listed may add up to less than 1.
    """
    found, oddness = [], np.empty(len(rules))
    pooled, claims, tellers = np.empty(len(rules)), np.empty(len(rules)), np.empty(len(rules), np.int64)
    for row, own in enumerate(values):
        pooled[:], claims[:], tellers[:] = 0, 0, -1
        for column, rule in enumerate(rules):
            oddness[column] = _oddness(own[column], usual[column], rule)
            pooled[rule.fact] += credit[row, column] if column < credit.shape[1] else 0
        raised = 1e-12
        for each in pooled:
            raised += max(each, 0.0)
        for column, rule in enumerate(rules):
            if rule.ordinary and pooled[rule.fact] > _MOSTLY * raised and not np.isnan(own[column]):
                oddness[column] = max(oddness[column], 0.5)
            if oddness[column] and not (rule.unless >= 0 and oddness[rule.unless]):
                if tellers[rule.fact] < 0 or oddness[column] > 1.01 * oddness[tellers[rule.fact]]:
                    tellers[rule.fact] = column
                claims[rule.fact] = max(
                    claims[rule.fact], max(pooled[rule.fact], 0) / raised + _SIGN * rule.sign
                )
        for place in range(_MOST):
            fact = int(claims.argmax())
            if claims[fact] <= (_LEAST_SHARE if place else 0.0):
                break
            share, claims[fact] = int(max(pooled[fact], 0) / raised * 1e4) / 1e4, 0
            found.append(
                (row, int(tellers[fact]), float(own[tellers[fact]]), share, oddness[tellers[fact]] >= 1)
            )
    return found


def worded(features: Sequence[Feature], values: Array) -> dict[str, dict[str, Any]]:
    """Every feature of one transaction, with its value in words."""
    found: dict[str, dict[str, Any]] = {}
    for feature, value in zip(features, JsonColumn.of_array(values).values(), strict=True):
        text = say(feature, nan if value is None else value)
        found.setdefault(feature.name, {"value": value, "unit": feature.unit, "text": text})
    return found


def say(feature: Feature, value: float) -> str:
    return feature.absent if isnan(value) else feature.sentence.format(written(feature, value))


def written(feature: Feature, value: float) -> str:
    whole = abs(value) >= (1 if feature.unit in _COUNTED else 10)
    form = ",.2f" if feature.unit == "money" else ",.0f" if whole else ".2g"
    return format(value if abs(value) >= 1e-4 else 0, form)


def _figure(value: float) -> float | None:
    return None if isnan(value) else float(f"{value:.6g}")
