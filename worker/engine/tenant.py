"""One tenant: its parts, and which of them each kind of log entry goes to."""

from typing import Any, Literal

import numpy as np

from worker.engine.entries import Refit, Tick
from worker.engine.rejections import strays
from worker.engine.scoring.alert_budget import AlertBudget
from worker.engine.state.aggregates import Aggregates, same_limits
from worker.engine.state.clock import Clock
from worker.engine.state.decision_store import DecisionStore
from worker.engine.state.fits import Fits
from worker.engine.state.id_hashing import IdHasher
from worker.engine.state.judgment_heap import carry_keys
from worker.engine.state.judgment_join import JudgmentJoin
from worker.engine.state.model import Model
from worker.engine.state.part import Part
from worker.engine.state.stubs import Stubs
from worker.features.axes import shared_axes
from worker.numeric import Array, bfloat
from worker.numeric.hashing import derive
from worker.settings import TenantSettings
from worker.settings.duration import DAY, NEVER
from worker.wire.batch import Batch
from worker.wire.outgoing import NO_FIT, SHAPE_CHANGED, WARMING, Rejected

_PARTS = ("clock", "aggregates", "decisions", "stubs", "judgments", "model", "budget", "fits")
_NEWS = 0.05
"""A refit waits for this much more evidence, or else for a day."""
_REDRAWN_FROM = 20_000
"""How many of the latest decisions show a new forest or ranker where the alert line is."""

Outcome = Literal["kept", "ranker_dropped", "regrown", "waiting", "no_fit"]


class Tenant:
    def __init__(
        self, name: str, secret: bytes, hasher: IdHasher, settings: TenantSettings, offset: int
    ) -> None:
        self.name, self.settings, self._hasher = name, settings, hasher
        self.salt = np.frombuffer(derive(secret, "sample", name), "<u8")[0]
        self.clock = Clock()
        self.aggregates = Aggregates(hasher)
        self.decisions = DecisionStore()
        self.stubs = Stubs()
        self.judgments = JudgmentJoin(self.decisions, self.stubs, self.clock)
        self.model = Model(name, secret, settings)
        self.budget = AlertBudget()
        self.fits = Fits(offset)
        self._bind()

    @property
    def parts(self) -> dict[str, Part]:
        return {name: getattr(self, name) for name in _PARTS}

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts.values())

    @property
    def reason(self) -> int:
        """Why a decision has no probability, unless a fit gives it one."""
        return self.fits.why if self.model.warm else WARMING

    @property
    def refittable(self) -> bool:
        return self.model.warm and self.clock["joined_at"] > 0

    @property
    def has_news(self) -> bool:
        """Whether a refit would see anything that the last one did not."""
        fits = self.fits
        return self.refittable and (self.clock["judged"], self.clock.now) != (
            fits.fitted_on,
            fits.refitted_at,
        )

    @property
    def due(self) -> bool:
        """Whether a refit would have enough that is new to work on."""
        if not self.refittable:
            return False
        news = self.clock["judged"] - self.fits.fitted_on
        patience = min(DAY, self.settings.calibration.max_age // 4)
        enough = max(1, _NEWS * min(self.fits.fitted_on, len(self.decisions)))
        return news >= enough or self.clock.now - self.fits.refitted_at >= patience

    def is_stale(self, at: int = 0) -> bool:
        """Whether the fit would be too old for a transaction that came now, and no earlier than `at`."""
        vouched_at = min(self.clock["joined_at"], self.fits.vouched_at)
        return max(self.clock.now, at) - vouched_at > self.settings.calibration.max_age

    def is_abandoned(self, at: int) -> bool:
        """Whether, at a tick, it has nothing left or has long been idle without ever warming up."""
        clock = self.clock
        if self.model.warm or clock.active or len(self.judgments):
            return False
        return not clock["accepted"] or 0 < clock.active_at <= at - self.settings.memory.idle

    def judge(self, batch: Batch, judgments: Array, picks: Array) -> Array:
        """Join `judgments[picks]`, the batch as WAITING records. Gives the picks that must wait instead."""
        if (keys := self.aggregates.features.declaration.keys) and "signals" in batch.texts:
            carry_keys(judgments, picks, self._hasher.of_keys(batch, picks, keys))
        verdicts, waiting = self.judgments.join_due(judgments, picks)
        self.aggregates.learn(verdicts)
        return waiting

    def tick(self, tick: Tick, most: int) -> list[Rejected]:
        """Gives up on at most `most` judgments."""
        if tick.timer == "roll":
            self.model.roll_if_old(tick.at, self.settings.forest.max_age)
            return []
        labels, watermark, rejected = self.settings.labels, tick.transactions_watermark, []
        if len(self.judgments):
            overdue = -NEVER if watermark is None else watermark - labels.wait
            verdicts, expired = self.judgments.settle(overdue, most)
            self.aggregates.learn(verdicts)
            rejected = strays(expired, list(self.judgments.origins), self.name)
        self.judgments.postpone(max(self.clock.now - labels.maturity, 0))  # a young clock may have fallen
        if tick.judgments_watermark is not None:
            complete = min(self.clock.now, tick.judgments_watermark)
            self.judgments.mature(complete - labels.maturity, labels.coverage == "all")
        self.clock.note_tick(tick.at, watermark)
        self._retire_if_stale()
        return rejected

    def refit(self, refit: Refit) -> bytes | None:
        """Put a finished refit in force, unless it is out of date. Gives its message if that is news."""
        fits, model = self.fits, self.model
        if refit.evidence < fits.since or all(refit.shape != shape.digest for shape in model.shapes):
            return None
        trees, news = fits.trees, fits.accept(refit, self.clock.now)
        if refit.shape != model.shape.digest:
            self.reshape()
        else:
            self._bind()
            if fits.ranker and fits.trees != trees:
                self._redraw_line(new_forest=False)
        self._retire_if_stale()
        return refit.fit if news else None

    def reshape(self) -> None:
        """Let the successor take over. Any fit in force must be its own."""
        self.model.succeed(self.decisions, fitted=self.fits.fit is not None)
        self._bind()
        if self.model.warm:
            self._redraw_line(new_forest=True)
        if not self.fits.fit:
            self.fits.hasten()

    def preview(self, settings: TenantSettings) -> Outcome:
        """What would become of its probabilities under these settings."""
        wanted = self.model.wanted(settings, self.aggregates.agree)
        if wanted.digest == self.model.shape.digest:
            return "ranker_dropped" if self.fits.trained and not settings.ranker.enabled else "kept"
        if not self.fits.fit or self.is_stale():
            return "no_fit"
        known = sum(map(len, self.decisions.having(wanted.needs)))
        return "regrown" if known == len(self.decisions) else "waiting"

    def configure(self, settings: TenantSettings, offset: int) -> None:
        if settings == self.settings:
            return
        self.model.aim(self.model.wanted(settings, self.aggregates.agree))
        if self.fits.trained and not settings.ranker.enabled:
            self.fits.withdraw(NO_FIT)
        longer = settings.labels.maturity - self.settings.labels.maturity
        self.judgments.postpone(self.judgments.silent_before - longer)
        self.fits.outdate(offset)
        self.fits.hasten()
        self.settings = settings
        self._bind()

    def forget(self, account: str, offset: int) -> None:
        transfers = self.aggregates.features.declaration.transfers
        keys = (
            self._hasher.of("account", account),
            self._hasher.of("counterparty", account) if transfers else None,
        )
        for part in self.aggregates, self.stubs, self.decisions:
            part.forget(*keys)
        self.fits.outdate(offset)

    def state(self) -> dict[str, Any]:
        return {"settings": self.settings.to_dict()} | {
            name: part.state() for name, part in self.parts.items()
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take on a state. If another release left it, that release's shape is changed like any other."""
        for name, part in self.parts.items():
            if name in state:
                part.restore(state[name])
        model, fits = self.model, self.fits
        wanted = model.wanted(self.settings, same_limits)
        if wanted.digest != model.shapes[-1].digest:
            model.aim(wanted)
            fits.hasten()
        if fits.fit and not (
            model.shape.is_current and (not fits.trees or fits.ranker_over(model.shape.columns))
        ):
            fits.withdraw(SHAPE_CHANGED)
            fits.hasten()
        if model.shape.is_current:
            self._bind()
        else:
            self.reshape()

    def _bind(self) -> None:
        """Have each part work with the shapes as they now are."""
        shape, aggregates = self.model.shape, self.aggregates
        aggregates.declare(self.model.shapes)
        self.axes = shared_axes(shape.axes, aggregates.features.columns)
        self.decisions.widen_keys(len(aggregates.features.declaration.keys))
        self.decisions.begin_block(shape.digest, aggregates.columns)
        self.fits.bind(shape.digest, aggregates.columns)

    def _retire_if_stale(self) -> None:
        """An old shape serves only for the sake of its probabilities."""
        if self.model.successor and self.fits.fit and self.is_stale():
            self.fits.withdraw(SHAPE_CHANGED)
            self._bind()

    def _redraw_line(self, new_forest: bool) -> None:
        store, ranker = self.decisions, self.fits.ranker
        latest = np.arange(max(len(store) - _REDRAWN_FROM, 0), len(store))
        latest = latest[~np.isnan(store.rows["score"][latest])]
        inputs, scores = bfloat.unpack(store.features(latest, self.aggregates.columns)), None
        if new_forest or (len(latest) and latest[0] < store.blocks[-1].start):
            points = self.axes.coordinates(np.ascontiguousarray(inputs[:, 1:]))
            inputs[:, 0] = scores = self.model.forest.score(points)
        self.budget.redraw(scores if new_forest else None, ranker.rank(inputs) if ranker else None)
