"""Which column holds each feature, for one declaration."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from worker.features import declared, keys, norms
from worker.features.built_in import BUILT_IN
from worker.features.feature import Feature
from worker.features.structuring import NEAR_LIMIT


class Declaration(NamedTuple):
    """The names of a tenant's own columns, by what they hold, and whether it has transfers."""

    signals: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    times: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    transfers: bool = False

    @classmethod
    def union(cls, parts: Iterable[Self]) -> Self:
        *kinds, transfers = zip(*parts, strict=True)
        signals, own_keys, times, baselines = (tuple(dict.fromkeys(sum(kind, ()))) for kind in kinds)
        return cls(signals, own_keys, times, baselines, any(transfers))


class Layout:
    """The features, and the names of their columns: `feature@revision` for one that was revised."""

    def __init__(self, declaration: Declaration, revisions: tuple[int, ...]) -> None:
        self.declaration = own = declaration
        near_limit = next(feature for feature in BUILT_IN if feature.name == NEAR_LIMIT)
        self.features: tuple[Feature, ...] = (
            *BUILT_IN,
            *((*declared.SIDES, *declared.TRANSFERS) if own.transfers else ()),
            *(feature for name in own.keys for feature in declared.of_key(name)),
            *(feature for name in own.signals for feature in declared.of_signal(name)),
            *(feature for name in own.times for feature in declared.of_time(name)),
            *(feature for name in own.baselines for feature in declared.of_baseline(name)),
            *[near_limit] * (len(revisions) - 1),
        )
        names = [feature.name for feature in self.features]
        self.at = {name: names.index(name) for name in names}
        self.limits = [place for place, name in enumerate(names) if name == NEAR_LIMIT]
        for place, revision in zip(self.limits, revisions, strict=True):
            names[place] = f"{NEAR_LIMIT}@{revision}" if revision else NEAR_LIMIT
        self.columns = tuple(names)

        measures = [
            *(
                [f"amount_over_{key}" if each == "amount_over" else f"{key}_{each}" for each in keys.MEASURES]
                for key in ("device", "category")
            ),
            *([f"keys.{key}.{each}" for each in keys.MEASURES] for key in own.keys),
        ]
        self.keys = np.array([[self.at.get(name, -1) for name in row] for row in measures])
        """For the device, the category and each declared key, the columns of its MEASURES."""

        compared = [
            *((f"signals.{name}", f"signals.{name}.deviation", norms.DEVIATION) for name in own.signals),
            *(
                (f"keys.{name}.novelty", f"keys.{name}.relative_novelty", norms.OVER_MEAN)
                for name in own.keys
            ),
            *((f"keys.{name}.accounts", f"keys.{name}.sharing", norms.OVER_MEAN) for name in own.keys),
            *((f"times.{name}.age", f"times.{name}.recency", norms.UNDER_MEAN) for name in own.times),
        ]
        self.compared = tuple(source for source, _, _ in compared)
        self.comparisons = np.array(
            [(self.at[source], self.at[to], how) for source, to, how in compared], int
        )
        """The features that are compared with their own averages, and that as `norms.compare` takes it."""


shared_layout = cache(Layout)


def inventory(
    signals: Iterable[str] = (),
    *,
    keys: Iterable[str] = (),
    times: Iterable[str] = (),
    transfers: bool = False,
) -> tuple[Feature, ...]:
    """The built-in features, and then those of the transfers, keys, signals and times."""
    return shared_layout(Declaration(tuple(signals), tuple(keys), tuple(times), (), transfers), (0,)).features


def feature_of(column: str) -> str:
    return NEAR_LIMIT if column.startswith(NEAR_LIMIT + "@") else column
