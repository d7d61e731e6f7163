"""A shape: all that gives a score its meaning. It needs no code of the release that made it."""

import hashlib
from functools import cache
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from worker.features.axes import AxisTable, axis_table
from worker.features.layout import Declaration, shared_layout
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
    baseline: str | None = None

    @classmethod
    def of(cls, settings: TenantSettings, revision: int, tenant: str, secret: bytes) -> Self:
        own, features = settings.forest, settings.features
        geometry = int.from_bytes(derive(secret, "geometry", tenant, str(own.seed))[:8])
        baseline = settings.ranker.baseline
        axes = _axes(_declaration(features, baseline), revision)
        forest = own.trees, own.depth, own.window, own.blend, geometry
        shape = cls(ARITHMETIC, *forest, axes, features, revision, baseline=baseline)
        described = (shape._meaning, features.reporting_limit, features.reporting_limits)
        digest = hashlib.sha256(msgspec.json.encode(described, order="deterministic")).hexdigest()
        return replace(shape, digest=digest)

    def __repr__(self) -> str:
        return f"Shape({self.digest!r})"

    @property
    def declaration(self) -> Declaration:
        return _declaration(self.features, self.baseline)

    @property
    def columns(self) -> tuple[str, ...]:
        """What a ranker may read under it."""
        return ("score", *shared_layout(self.declaration, (self.revision,)).columns)

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that its score comes from."""
        return tuple(dict.fromkeys(row[0] for row in self.axes))

    @property
    def is_current(self) -> bool:
        """Whether this release can give its scores."""
        return self.arithmetic == ARITHMETIC and set(self.needs) <= set(self.columns)

    def scores_like(self, other: "Shape") -> bool:
        return self._meaning == other._meaning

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
    def _meaning(self) -> tuple[object, ...]:
        """A baseline has no axis, but a fit may rest on it."""
        return (
            self.arithmetic,
            self.trees,
            self.depth,
            self.window,
            self.blend,
            self.geometry,
            sorted(self.axes),
            *filter(None, [self.baseline]),
        )


def _declaration(features: FeatureSettings, baseline: str | None) -> Declaration:
    baselines = (baseline,) if baseline else ()
    return Declaration(features.signals, features.keys, features.times, baselines, features.transfers)


@cache
def _axes(declaration: Declaration, revision: int) -> AxisTable:
    layout = shared_layout(declaration, (revision,))
    return axis_table(layout.features, layout.columns)
