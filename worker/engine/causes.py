"""What stands behind an alert, in figures and in words."""

from collections.abc import Sequence
from math import isnan, nan

import numpy as np

from worker.features import AXES, Feature, Features
from worker.forest import Forest
from worker.numeric import Array
from worker.ranker import Ranker
from worker.wire.outgoing import Cause

_MOST = 4
_LEAST_SHARE = 0.05
_ORIGIN = np.zeros(AXES)

SCORE = Feature(
    "score", "score", nan, "anything unusual", "Taken as a whole it scores {} for strangeness, out of 1."
)


def of_forest(forest: Forest, features: Features, values: Array) -> list[list[Cause]]:
    """Against a transaction whose every feature is neutral."""
    credit = np.zeros(values.shape)
    np.put_along_axis(
        credit, features.dominant(values), forest.explain(features.coordinates(values), _ORIGIN), axis=1
    )
    return _largest(credit, values, [feature.neutral for feature in features.inventory], features.inventory)


def of_ranker(
    ranker: Ranker, features: Features, inputs: Array, scores: Array, values: Array
) -> list[list[Cause]]:
    """Against the median transaction that the ranker was trained on."""
    observed = np.column_stack([scores, values])
    return _largest(ranker.explain(inputs), observed, ranker.baseline.tolist(), (SCORE, *features.inventory))


def _largest(
    credit: Array, values: Array, baseline: list[float], features: Sequence[Feature]
) -> list[list[Cause]]:
    """Each row's leading causes. A share is of all that raised the row, so a short list may sum to under 1."""
    columns = np.argsort(-credit, axis=1, kind="stable")[:, :_MOST]
    raised = np.maximum(credit, 0)
    # cumsum adds in one order on every CPU, which sum does not promise.
    shares = np.take_along_axis(raised, columns, axis=1) / np.maximum(raised.cumsum(axis=1)[:, -1:], 1e-300)
    observed = np.take_along_axis(values, columns, axis=1)
    return [
        [
            _cause(features[column], value, baseline[column], share)
            for place, (column, value, share) in enumerate(zip(*row, strict=True))
            if share >= _LEAST_SHARE or (place == 0 and share > 0)
        ]
        for row in zip(columns.tolist(), observed.tolist(), shares.tolist(), strict=True)
    ]


def _cause(feature: Feature, observed: float, baseline: float, share: float) -> Cause:
    if isnan(observed):
        return Cause(feature.name, None, _figure(baseline), int(share * 1e4) / 1e4, feature.absent)
    shown = (
        f"{observed:,.2f}"
        if feature.unit == "money"
        else f"{observed:{',.0f' if abs(observed) >= 10 else '.2g'}}"
    )
    return Cause(
        feature.name,
        _figure(observed),
        _figure(baseline),
        int(share * 1e4) / 1e4,
        feature.sentence.format(shown),
    )


def _figure(value: float) -> float | None:
    return None if isnan(value) else float(f"{value:.6g}")
