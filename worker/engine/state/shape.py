"""A shape: all that gives a score its meaning. It needs no code of the release that made it."""

import hashlib
from functools import cache
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from worker.features.axes import AxisTable, axis_table
from worker.features.features import layout
from worker.forest import Forest
from worker.numeric.hashing import derive
from worker.settings import TenantSettings
from worker.settings.engine import FeatureSettings

ARITHMETIC = 1
"""Raised with any change to how a forest turns features into a score, so that old fits stop answering."""
_SURGE = 4.0


class Shape(Struct, frozen=True):
    arithmetic: int
    trees: int
    depth: int
    window: int
    blend: float
    geometry: int
    """The seed of the trees' splits. It is as secret as the secret that it comes from."""
    axes: AxisTable
    features: FeatureSettings
    revision: int
    """Of the reporting limits in `features`."""
    digest: str = ""

    @classmethod
    def of(cls, settings: TenantSettings, revision: int, tenant: str, secret: bytes) -> Self:
        own, features = settings.forest, settings.features
        geometry = int.from_bytes(derive(secret, "geometry", tenant, str(own.seed))[:8])
        axes = _axes(features.signals, revision)
        shape = cls(
            ARITHMETIC, own.trees, own.depth, own.window, own.blend, geometry, axes, features, revision
        )
        described = (shape._forest, features.reporting_limit, features.reporting_limits)
        digest = hashlib.sha256(msgspec.json.encode(described, order="deterministic")).hexdigest()
        return replace(shape, digest=digest)

    def __repr__(self) -> str:
        return f"Shape({self.digest!r})"

    @property
    def columns(self) -> tuple[str, ...]:
        """What a ranker may read under it."""
        return ("score", *layout(self.features.signals, (self.revision,))[1])

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that its score comes from."""
        return tuple(dict.fromkeys(row[0] for row in self.axes))

    @property
    def is_current(self) -> bool:
        """Whether this release can give its scores."""
        return self.arithmetic == ARITHMETIC and set(self.needs) <= set(self.columns)

    def scores_like(self, other: "Shape") -> bool:
        return self._forest == other._forest

    def plant(self) -> Forest:
        return Forest(
            1 + max(row[1] for row in self.axes),
            trees=self.trees,
            depth=self.depth,
            window=self.window,
            blend=self.blend,
            surge=_SURGE,
            seed=self.geometry,
        )

    @property
    def _forest(self) -> tuple[object, ...]:
        return (
            self.arithmetic,
            self.trees,
            self.depth,
            self.window,
            self.blend,
            self.geometry,
            sorted(self.axes),
        )


@cache
def _axes(signals: tuple[str, ...], revision: int) -> AxisTable:
    return axis_table(*layout(signals, (revision,)))
