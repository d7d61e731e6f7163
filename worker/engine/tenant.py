"""One tenant: its parts, and which of them each kind of log entry goes to."""

from typing import Any

import numpy as np

from worker.engine.entries import Refit, Tick
from worker.engine.rejections import strays
from worker.engine.scoring.alert_budget import AlertBudget
from worker.engine.state.aggregates import Aggregates
from worker.engine.state.clock import Clock
from worker.engine.state.decision_store import DecisionStore
from worker.engine.state.fits import Fits
from worker.engine.state.id_hashing import IdHasher
from worker.engine.state.judgment_join import JudgmentJoin
from worker.engine.state.model import Model, meaning
from worker.engine.state.part import Part
from worker.numeric import Array, bfloat
from worker.numeric.hashing import derive
from worker.settings import TenantSettings
from worker.settings.duration import DAY, NEVER
from worker.wire.batch import Origin
from worker.wire.outgoing import NO_FIT, SHAPE_CHANGED, WARMING, Rejected

_PARTS = ("clock", "aggregates", "decisions", "judgments", "model", "budget", "fits")
_NEWS = 0.05
"""A refit waits for this much more evidence, or else for a day."""
_RERANKED = 20_000


class Tenant:
    def __init__(
        self, name: str, secret: bytes, hasher: IdHasher, settings: TenantSettings, offset: int
    ) -> None:
        self.name, self.settings, self._secret, self._hasher = name, settings, secret, hasher
        self.salt = np.frombuffer(derive(secret, "sample", name), "<u8")[0]
        self.clock = Clock()
        self.aggregates = Aggregates(hasher, settings.features)
        self.decisions = DecisionStore()
        self.judgments = JudgmentJoin(self.decisions, self.clock)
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

    def judge(self, judgments: Array, origins: list[Origin], picks: Array, refused: Array) -> None:
        """Take `judgments[picks]`, WAITING records. Marks in `refused` those with no room to wait."""
        room = self.settings.memory.ceiling // 8
        self.aggregates.learn(self.judgments.submit(judgments, origins, picks, room, refused))

    def tick(self, tick: Tick) -> list[Rejected]:
        if tick.timer == "roll":
            self.model.roll_if_old(tick.at, self.settings.forest.max_age)
            return []
        labels, rejected = self.settings.labels, []
        if len(self.judgments):
            watermark = tick.transactions_watermark
            verdicts, expired = self.judgments.settle(
                -NEVER if watermark is None else watermark - labels.wait
            )
            self.aggregates.learn(verdicts)
            rejected = strays(expired, list(self.judgments.origins), self.name)
        if tick.judgments_watermark is not None:
            complete = min(self.clock.now, tick.judgments_watermark)
            self.judgments.mature(complete - labels.maturity, labels.coverage == "all")
        self.clock.set_active(False)
        return rejected

    def refit(self, refit: Refit) -> bytes | None:
        """Put a finished refit in force, unless it is out of date. Gives its message if that is news."""
        fits = self.fits
        if refit.shape != self.model.shape or refit.evidence < fits.since:
            return None
        trees, news = fits.trees, fits.accept(refit, self.clock.now)
        self._bind()
        if fits.ranker and fits.trees != trees:
            latest = np.arange(max(len(self.decisions) - _RERANKED, 0), len(self.decisions))
            latest = latest[~np.isnan(self.decisions.rows["score"][latest])]
            inputs = self.decisions.features(latest, self.aggregates.columns)
            self.budget.rerank(fits.ranker.rank(bfloat.unpack(inputs)))
        return refit.fit if news else None

    def would_reshape(self, settings: TenantSettings) -> bool:
        return meaning(settings) != meaning(self.settings)

    def configure(self, settings: TenantSettings, offset: int) -> None:
        if settings == self.settings:
            return
        if self.would_reshape(settings):
            self.aggregates.declare(settings.features)
            self.decisions.void_scores()
            self.model, self.budget = Model(self.name, self._secret, settings), AlertBudget()
            self.fits = Fits(offset, SHAPE_CHANGED if self.fits.fit else self.fits.why)
        elif self.fits.ranker and not settings.ranker.enabled:
            self.fits.withdraw(NO_FIT)
        self.judgments.postpone(max(settings.labels.maturity - self.settings.labels.maturity, 0))
        self.fits.outdate(offset)
        self.fits.hasten()
        self.settings = settings
        self._bind()

    def forget(self, account: str, offset: int) -> None:
        key = self._hasher.of("account", account)
        self.aggregates.forget(key)
        self.decisions.keep(self.decisions.rows["account"] != key)
        self.fits.outdate(offset)

    def state(self) -> dict[str, Any]:
        return {"settings": self.settings.to_dict()} | {
            name: part.state() for name, part in self.parts.items()
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            if name in state:
                part.restore(state[name])
        self._bind()

    def _bind(self) -> None:
        self.decisions.begin_block(self.model.shape, self.aggregates.columns)
        self.fits.bind(self.model.shape, self.aggregates.columns)
