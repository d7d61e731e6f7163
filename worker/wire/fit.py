"""The fit message: all that turns a ranking into a probability, and the evidence behind it."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from worker.calibration.curve import Method, digest
from worker.calibration.measures import Bin
from worker.calibration.method_selection import Trial
from worker.wire.outgoing import Digest, Unit

CONTRADICTED = "contradicted"
"""The one refusal that withdraws the fit in force."""


class Knots(Struct, frozen=True):
    """Columns of equal length, by rising `ranking` from 0 to 1. Between knots, interpolate linearly."""

    ranking: list[Unit]
    probability: list[Unit]
    low: list[Unit]
    high: list[Unit]


class Sets(Struct, frozen=True):
    """The rankings at which each label is plausible, and the adaptive levels that put them there."""

    alpha: Unit
    productive_from: Unit
    unproductive_to: Unit
    productive_level: Unit
    unproductive_level: Unit


class Support(Struct, frozen=True):
    """The rankings that have evidence. Outside them a decision's reason is `no_evidence`."""

    start: Unit
    stop: Unit
    why: str | None


class Share(Struct, frozen=True):
    """An estimate with its 95% bounds."""

    share: Unit
    low: Unit
    high: Unit


class Monitor(Struct, frozen=True):
    """The latest judged decisions, against the probabilities that were published for them."""

    rows: int
    predicted: Unit
    observed: Unit
    error: Unit
    reliability: list[Bin]


class Delays(Struct, frozen=True):
    """By so many `days` after their transactions, this share of all reports is in."""

    days: list[float]
    reported: list[Unit]
    reports: int
    seen: Share
    """The share of reports that come within the longest delay that could be seen so far."""


class Fit(Struct, frozen=True, kw_only=True):
    """One refit's result. When it was refused, `fit` and all that describes a fit are null."""

    version: Literal[1] = 1
    tenant: str
    time: datetime
    fit: Digest | None = None
    shape: Digest
    ranker: Digest | None = None
    refused: str | None = None
    detail: str | None = None

    method: Method | None = None
    slope: float | None = None
    intercept: float | None = None
    knots: Knots | None = None
    sets: Sets | None = None
    support: Support | None = None

    since: datetime | None = None
    until: datetime | None = None
    rows: int | None = None
    productive: int | None = None
    unproductive: int | None = None
    effective_size: float | None = None
    prevalence: Unit | None = None
    answer_rate: Unit | None = None
    found: Unit | None = None
    delays: Delays | None = None
    brier: Unit | None = None
    held_out_brier: Unit | None = None
    trials: list[Trial] | None = None
    reliability: list[Bin] | None = None
    missed: Share | None = None
    monitor: Monitor | None = None
    drift: bool | None = None

    def digest(self) -> str | None:
        """What `fit` must be: it covers every field that a decision depends on."""
        knots, sets, support = self.knots, self.sets, self.support
        if self.method is None or knots is None or sets is None or support is None:
            return None
        words = (f"oddsmith-fit-{self.version}", self.shape, self.ranker or "", self.method)
        limits = (support.start, support.stop, sets.productive_from, sets.unproductive_to)
        table = (*knots.ranking, *knots.probability, *knots.low, *knots.high)
        return digest(words, (self.slope or 0.0, self.intercept or 0.0, *limits, *table))


decode_fit = msgspec.json.Decoder(Fit).decode
