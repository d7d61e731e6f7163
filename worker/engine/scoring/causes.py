"""What stands behind an alert, in figures and in words."""

from collections.abc import Sequence
from math import isnan, nan
from typing import Any

import numpy as np

from worker.features import Feature, Features
from worker.features.axes import Axes
from worker.forest import Forest
from worker.numeric import Array, kernel
from worker.ranker import Ranker
from worker.wire.json_column import JsonColumn
from worker.wire.outgoing import Cause

_MOST = 4
_LEAST_SHARE = 0.05

SCORE = Feature("score", "score", nan, "anything unusual", "As a whole it scores {} of 1 for strangeness.")


def of_forest(forest: Forest, axes: Axes, features: Features, values: Array) -> list[list[Cause]]:
    """Against a transaction whose every feature is neutral."""
    credit = axes.attribute(values, forest.explain(axes.coordinates(values), np.zeros(axes.count)))
    return _causes(credit, values, None, features.inventory)


def of_ranker(
    ranker: Ranker, features: Features, inputs: Array, scores: Array, values: Array
) -> list[list[Cause]]:
    """Against the median transaction that the ranker was trained on."""
    observed = np.concatenate((scores[:, None], values), axis=1, dtype=np.float32)
    return _causes(ranker.explain(inputs), observed, ranker.baseline, (SCORE, *features.inventory))


def _causes(
    credit: Array, values: Array, baseline: Array | None, features: Sequence[Feature]
) -> list[list[Cause]]:
    causes: list[list[Cause]] = [[] for _ in credit]
    for row, column, observed, share in _largest(credit, values):
        feature = features[column]
        usual = feature.neutral if baseline is None else baseline.item(column)
        causes[row].append(
            Cause(feature.name, _figure(observed), _figure(usual), share, say(feature, observed))
        )
    return causes


@kernel
def _largest(credit: Array, values: Array) -> list[tuple[int, int, float, float]]:
    """The row, column, value and share of each row's leading causes. Uses up `credit`.

    A share is of all that raised the row, so those listed may add up to less than 1.
    """
    found = []
    for row, own in enumerate(credit):
        raised = 0.0
        for each in own:
            raised += max(each, 0.0)
        for place in range(_MOST):
            column = int(own.argmax())
            if own[column] <= (_LEAST_SHARE * raised if place else 0.0):
                break
            found.append((row, column, float(values[row, column]), int(own[column] / raised * 1e4) / 1e4))
            own[column] = 0
    return found


def worded(features: Sequence[Feature], values: Array) -> dict[str, dict[str, Any]]:
    """Every feature of one transaction, with its value in words."""
    found: dict[str, dict[str, Any]] = {}
    for feature, value in zip(features, JsonColumn.of_array(values).values(), strict=True):
        text = say(feature, nan if value is None else value)
        found.setdefault(feature.name, {"value": value, "unit": feature.unit, "text": text})
    return found


def say(feature: Feature, value: float) -> str:
    if isnan(value):
        return feature.absent
    form = ",.2f" if feature.unit == "money" else ",.0f" if abs(value) >= 10 else ".2g"
    return feature.sentence.format(format(value if abs(value) >= 1e-4 else 0, form))


def _figure(value: float) -> float | None:
    return None if isnan(value) else float(f"{value:.6g}")
