"""A tenant's model: the forest, and the ranker and fit that hold for as long as its shape does."""

import hashlib
from functools import cache
from typing import Any

import msgspec
import orjson

from worker.engine.scoring.alert_budget import Budget
from worker.engine.scoring.calibrator import Reading
from worker.engine.state.decision_store import NEVER
from worker.features import AXES, inventory
from worker.forest import Forest
from worker.numeric.hashing import derive
from worker.ranker import Ranker
from worker.settings import TenantSettings
from worker.wire.fit import Fit
from worker.wire.outgoing import NO_FIT, WARMING

ARITHMETIC = 1
"""Raised with any change to the code that alters a score or a feature, so that old fits stop answering."""
_SURGE = 4.0
_PLAIN = (
    *("learned", "window_seen", "why", "since", "handover", "refusal"),
    *("refitted_at", "fitted_at", "fitted_on", "contested", "unseen"),
)

decode_fit = msgspec.json.Decoder(Fit).decode


class Model:
    """All that a change of shape throws away."""

    def __init__(
        self, tenant: str, secret: bytes, settings: TenantSettings, offset: int, why: int = NO_FIT
    ) -> None:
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
        self.budget = Budget()
        self.learned = 0
        self.window_seen: int | None = None
        """When a roll tick first found the open window in use."""
        self.why = why
        """The reason given while there is no fit."""
        self.since = offset
        """A refit on evidence frozen before this log offset is stale."""
        self.handover = b""
        self.refusal: bytes | None = None
        """The last fit message, if it was a refusal."""
        self.refitted_at = self.fitted_at = self.fitted_on = self.contested = self.unseen = 0
        """The clock at the last refit and at the last good one; the evidence behind it; see Refit."""
        self.adopt(None, None)

    @property
    def warm(self) -> bool:
        return self.learned >= self.forest.window

    @property
    def reason(self) -> int:
        return self.why if self.warm else WARMING

    @property
    def vouched_at(self) -> int:
        """The fit ages from here, but only once a refit is refused, not while one is merely behind."""
        return self.fitted_at if self.refusal else NEVER

    def adopt(self, fit: bytes | None, ranker: bytes | None) -> None:
        """Put a fit message in force, with the ranker that it maps."""
        self.fit = fit
        self.ranker = Ranker.loads(ranker) if ranker else None
        message = decode_fit(fit) if fit else None
        self.reading = Reading(message, self.shape) if message else None
        self.stamp = (message.fit if message else None, self.shape)

    def roll_if_old(self, at: int, max_age: int) -> bool:
        """Close a window that has stayed open too long. Says whether anything changed."""
        if not (self.warm and self.forest.filled):
            return False
        if self.window_seen is None:
            self.window_seen = at
        elif at - self.window_seen >= max_age:
            self.forest.roll()
        else:
            return False
        return True

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PLAIN} | {
            "shape": self.shape,
            "forest": self.forest.state(),
            "budget": self.budget.state,
            "fit": self.fit,
            "ranker": self.ranker and self.ranker.dumps(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in _PLAIN:
            setattr(self, name, state[name])
        self.forest.restore(state["forest"])
        self.budget.restore(state["budget"])
        self.adopt(state["fit"], state["ranker"])


def meaning(settings: TenantSettings) -> dict[str, Any]:
    """The settings that give a score its meaning."""
    return {"forest": settings.forest.to_dict(), "features": settings.features.to_dict()}


@cache
def _describe(signals: tuple[str, ...]) -> bytes:
    features = [[f.name, f.unit, f.neutral, f.axis and list(f.axis)] for f in inventory(signals)]
    return orjson.dumps([ARITHMETIC, _SURGE, features])
