"""A tenant's running aggregates, from which its features are read."""

from typing import Any

import numpy as np

from worker.engine.state.id_hashing import IdHasher
from worker.engine.state.part import Part
from worker.engine.state.shape import Shape
from worker.features import EVENT, Features
from worker.features.layout import Declaration
from worker.features.structuring import Limits
from worker.numeric import Array
from worker.settings.engine import FeatureSettings

_NO_EVENTS = np.zeros(0, EVENT)


class Aggregates(Part):
    def __init__(self, hasher: IdHasher) -> None:
        self._hasher = hasher
        self.features = Features()

    @property
    def nbytes(self) -> int:
        return self.features.entities.nbytes

    @property
    def columns(self) -> tuple[str, ...]:
        """Of a remembered decision."""
        return ("score", *self.features.columns)

    def declare(self, shapes: list[Shape]) -> None:
        """From now on, give the features of all these shapes."""
        limits = {shape.revision: self._limits(shape.features, shape.revision) for shape in shapes}
        self.changed = True
        self.features.declare(Declaration.union(shape.declaration for shape in shapes), list(limits.values()))

    def agree(self, first: FeatureSettings, second: FeatureSettings) -> bool:
        """Whether their reporting limits are the same for every currency that the tenant uses."""
        return same_limits(first, second) or self.features.agree(self._limits(first), self._limits(second))

    def observe(self, events: Array, verdicts: Array, **declared: Array) -> Array:
        self.changed = True
        return self.features.observe(events, verdicts, **declared)

    def learn(self, verdicts: Array) -> None:
        if len(verdicts):
            self.observe(_NO_EVENTS, verdicts)

    def expire(self, before: int) -> None:
        self.changed = True
        self.features.entities.expire(before)

    def shrink(self, nbytes: int, now: int) -> None:
        self.changed = True
        self.features.entities.shrink(nbytes, now)

    def forget(self, account: np.uint64, as_counterparty: np.uint64 | None) -> None:
        self.changed = True
        self.features.entities.forget(account, as_counterparty)

    def state(self) -> dict[str, Any]:
        return self.features.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.features.restore(state)

    def _limits(self, settings: FeatureSettings, revision: int = 0) -> Limits:
        own = {self._hasher.of("currency", name.upper()): v for name, v in settings.reporting_limits.items()}
        if not own:
            return Limits(settings.reporting_limit, revision=revision)
        return Limits(settings.reporting_limit, np.array(list(own)), np.array(list(own.values())), revision)


def same_limits(first: FeatureSettings, second: FeatureSettings) -> bool:
    return (first.reporting_limit, first.reporting_limits) == (
        second.reporting_limit,
        second.reporting_limits,
    )
