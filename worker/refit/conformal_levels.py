"""The adaptive conformal levels: all that one refit hands to the next."""

import msgspec
import numpy as np
from msgspec import Struct

from worker.calibration.conformal import adapted
from worker.engine.entries import LogError
from worker.numeric import Array
from worker.refit.evidence import Evidence
from worker.refit.weighting import Cohort
from worker.wire.outgoing import MAY_BE_PRODUCTIVE, MAY_BE_UNPRODUCTIVE

_VERSION = 1
_RIPE = 0.8
_SETTLING_ROWS = 100
"""The fewest judgments of a class over which a level makes a whole correction."""


class Levels(Struct, frozen=True, array_like=True):
    version: int
    alpha: float
    unproductive: float
    productive: float
    until: int
    """The time of the newest decision that has moved them."""

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


def advance(evidence: Evidence, cohort: Cohort) -> Levels:
    """Move each class's level by the newly settled judgments, against the sets that were issued for them."""
    # A row moves the levels once, so it waits until most reports of its age are in.
    ripe = cohort.time[(cohort.exposure >= _RIPE) & ~cohort.hastened]
    alpha, newest = evidence.settings.calibration.alpha, int(ripe[-1] if len(ripe) else cohort.time[0])
    before = msgspec.msgpack.decode(evidence.state, type=Levels) if evidence.state else None
    if before is not None and before.version != _VERSION:
        raise LogError(f"a refit's state has version {before.version}, not {_VERSION}; upgrade oddsmith")
    if before is None or before.alpha != alpha:
        return Levels(_VERSION, alpha, alpha, alpha, newest)

    issued = evidence.rows["plausible"][cohort.rows]
    new = (cohort.time > before.until) & (cohort.time <= newest) & (issued != 0)
    # About as many decisions as these are still awaiting judgment, and cannot yet show a step's effect.
    lagging = cohort.time > newest - (evidence.clock - newest)

    def moved(level: float, own: Array, label: int) -> float:
        weight = cohort.weight[own]
        typical = np.square(weight).sum() / weight.sum()
        gamma = 1 / (weight[new[own]].sum() + 2 * weight[lagging[own]].sum() + _SETTLING_ROWS * typical)
        judged = own & new
        level = adapted(level, alpha, gamma, (issued[judged] & label) == 0, cohort.weight[judged])
        # The thresholds follow a drift too, and a level that had run far would then overshoot.
        return float(np.clip(level, alpha / 4, min(2 * alpha, (1 + alpha) / 2)))

    unproductive = moved(before.unproductive, ~cohort.productive, MAY_BE_UNPRODUCTIVE)
    productive = moved(before.productive, cohort.productive, MAY_BE_PRODUCTIVE)
    return Levels(_VERSION, alpha, unproductive, productive, max(newest, before.until))
