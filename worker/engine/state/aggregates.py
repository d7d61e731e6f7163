"""A tenant's running aggregates, from which its features are read."""

from typing import Any

import numpy as np

from worker.engine.state.id_hashing import IdHasher
from worker.engine.state.part import Part
from worker.features import EVENT, Features
from worker.numeric import Array
from worker.settings.engine import FeatureSettings

_NO_EVENTS = np.zeros(0, EVENT)


class Aggregates(Part):
    def __init__(self, hasher: IdHasher, settings: FeatureSettings) -> None:
        self._hasher = hasher
        self.features = Features()
        self.declare(settings)

    @property
    def nbytes(self) -> int:
        return self.features.nbytes

    def declare(self, settings: FeatureSettings) -> None:
        self.changed, self.settings = True, settings
        self.features.declare(settings.signals)
        self.columns = ["score", *(feature.name for feature in self.features.inventory)]
        limits = settings.reporting_limits
        self._limits = {self._hasher.of("currency", name.upper()): limit for name, limit in limits.items()}

    def observe(self, events: Array, verdicts: Array, signals: Array | None) -> Array:
        self.changed = True
        events["limit"] = self.settings.reporting_limit
        for currency, limit in self._limits.items():
            events["limit"][events["currency"] == currency] = limit
        return self.features.observe(events, verdicts, signals)

    def learn(self, verdicts: Array) -> None:
        if len(verdicts):
            self.observe(_NO_EVENTS, verdicts, None)

    def expire(self, before: int) -> None:
        self.changed = True
        self.features.expire(before)

    def shrink(self, nbytes: int) -> None:
        self.changed = True
        self.features.shrink(nbytes)

    def forget(self, account: np.uint64) -> None:
        self.changed = True
        self.features.forget(account)

    def state(self) -> dict[str, Any]:
        return self.features.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.features.restore(state)
