"""A tenant's forest and its shape, and the shape that is to follow once it has a fit."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from worker.engine.state.decision_store import DecisionStore
from worker.engine.state.part import Part
from worker.engine.state.regrowth import Regrowth
from worker.engine.state.shape import Shape
from worker.forest import Forest
from worker.numeric import Array
from worker.settings import TenantSettings
from worker.settings.engine import FeatureSettings

Agree = Callable[[FeatureSettings, FeatureSettings], bool]
"""Whether two sets of reporting limits come to the same for this tenant."""

_WINDOWS = 100
"""How many a new forest learns before it serves. At the default blend, older ones would count for little."""
_MOST_PENDING = 1024


class Model(Part):
    saved = ("revisions", "learned", "window_seen", "pending")

    def __init__(self, tenant: str, secret: bytes, settings: TenantSettings) -> None:
        self._tenant, self._secret = tenant, secret
        self.shape = Shape.of(settings, 0, tenant, secret)
        self.successor: Shape | None = None
        """What the settings ask for, while `shape` still serves."""
        self.revisions = 0
        """How often the reporting limits have changed."""
        self._forest: Forest | None = None
        self.pending = np.zeros(0)
        """The first points, end to end, while they take less room than a forest would."""
        self.learned = 0
        self.window_seen: int | None = None
        """When a roll tick first found the open window in use."""

    @property
    def shapes(self) -> list[Shape]:
        return [self.shape, self.successor] if self.successor else [self.shape]

    @property
    def warm(self) -> bool:
        return self.learned >= self.shape.window

    @property
    def room(self) -> int:
        """How many more points will be scored against one reference."""
        return self._forest.room if self._forest else self.shape.window - self.learned

    @property
    def forest(self) -> Forest:
        if self._forest is None:
            self.changed, self._forest = True, self.shape.plant()
            self._forest.score_learn(self.pending.reshape(-1, self._forest.geometry.dimensions))
            self.pending = np.zeros(0)
        return self._forest

    def score(self, points: Array) -> Array:
        return self.forest.score(points) if self.warm else np.full(len(points), np.nan)

    def score_learn(self, points: Array) -> Array:
        """The points must fit the open window."""
        self.changed = True
        self.learned += len(points)
        if self._forest is None and self.learned < min(self.shape.window, _MOST_PENDING):
            self.pending = np.concatenate((self.pending, points.ravel()))
            return np.full(len(points), np.nan)
        scores = self.forest.score_learn(points)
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

    def wanted(self, settings: TenantSettings, agree: Agree) -> Shape:
        """The shape for these settings. If it scores like one of ours, it has that one's digest."""
        same = (shape.revision for shape in self.shapes if agree(shape.features, settings.features))
        wanted = Shape.of(settings, next(same, self.revisions + 1), self._tenant, self._secret)
        twin = next((shape for shape in self.shapes if shape.scores_like(wanted)), wanted)
        return replace(wanted, digest=twin.digest)

    def aim(self, wanted: Shape) -> None:
        self.changed, self.revisions = True, max(self.revisions, wanted.revision)
        if wanted.digest == self.shape.digest:
            self.shape, self.successor = wanted, None
        else:
            self.successor = wanted

    def succeed(self, decisions: DecisionStore, fitted: bool) -> None:
        """Put the successor in force, with a forest grown from the latest decisions."""
        assert self.successor is not None
        regrowth = Regrowth.of(decisions, self.successor, _WINDOWS, latest=True)
        self.changed, self.shape, self.successor, self.window_seen = True, self.successor, None, None
        warm = (fitted or self.learned >= self.shape.window) and len(regrowth.places) > 0
        self._forest, self.pending = regrowth.forest() if warm else None, np.zeros(0)
        self.learned = max(self.learned, self.shape.window) if warm else 0
        for points in () if warm else regrowth.windows():
            self.score_learn(points)

    def state(self) -> dict[str, Any]:
        return super().state() | {"shapes": self.shapes, "forest": self._forest and self._forest.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        serving, *later = msgspec.convert(state["shapes"], list[Shape])
        serving = self.shape if serving == self.shape else serving  # which shares its axes with other tenants
        self.shape, self.successor = serving, next(iter(later), None)
        if serving.is_current and state["forest"]:
            self.forest.restore(state["forest"])
