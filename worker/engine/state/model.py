"""A tenant's forest, and the shape that says what its scores mean."""

import hashlib
from functools import cache
from typing import Any

import orjson

from worker.engine.state.part import Part
from worker.features import AXES, inventory
from worker.forest import Forest
from worker.numeric import Array
from worker.numeric.hashing import derive
from worker.settings import TenantSettings

ARITHMETIC = 1
"""Raised with any change to the code that alters a score or a feature, so that old fits stop answering."""
_SURGE = 4.0


class Model(Part):
    saved = ("shape", "learned", "window_seen")

    def __init__(self, tenant: str, secret: bytes, settings: TenantSettings) -> None:
        own = settings.forest
        seed = int.from_bytes(derive(secret, "geometry", tenant, str(own.seed))[:8])
        self.forest = Forest(
            AXES,
            trees=own.trees,
            depth=own.depth,
            window=own.window,
            blend=own.blend,
            surge=_SURGE,
            seed=seed,
        )
        described = _describe(settings.features.signals) + orjson.dumps(
            [meaning(settings), self.forest.limit]
        )
        self.shape = hashlib.sha256(described + self.forest.geometry.fingerprint().encode()).hexdigest()
        self.learned = 0
        self.window_seen: int | None = None
        """When a roll tick first found the open window in use."""

    @property
    def warm(self) -> bool:
        return self.learned >= self.forest.window

    def score_learn(self, points: Array) -> Array:
        """The points must fit the open window."""
        self.changed = True
        scores = self.forest.score_learn(points)
        self.learned += len(points)
        if self.forest.filled == len(points):
            self.window_seen = None
        return scores

    def roll_if_old(self, at: int, max_age: int) -> None:
        """Close a window that has stayed open too long."""
        if not (self.warm and self.forest.filled):
            return
        if self.window_seen is None:
            self.changed, self.window_seen = True, at
        elif at - self.window_seen >= max_age:
            self.changed = True
            self.forest.roll()

    def state(self) -> dict[str, Any]:
        return super().state() | {"forest": self.forest.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.forest.restore(state["forest"])


def meaning(settings: TenantSettings) -> dict[str, Any]:
    """The settings that give a score its meaning."""
    return {"forest": settings.forest.to_dict(), "features": settings.features.to_dict()}


@cache
def _describe(signals: tuple[str, ...]) -> bytes:
    features = [[f.name, f.unit, f.neutral, f.axis and list(f.axis)] for f in inventory(signals)]
    return orjson.dumps([ARITHMETIC, _SURGE, features])
