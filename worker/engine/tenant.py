"""One tenant's whole state, and what each kind of log entry does to it."""

from typing import Any

import numpy as np

from worker.engine.entries import Refit, Tick
from worker.engine.rejections import strays
from worker.engine.scoring import pipeline
from worker.engine.scoring.buffer import RUN, Sheet
from worker.engine.state import judgment_join
from worker.engine.state.clock import CLOCK
from worker.engine.state.decision_store import NEVER, Memory, unpack
from worker.engine.state.id_hashing import Identity
from worker.engine.state.layouts import HISTORY_COVERED
from worker.engine.state.model import Model, decode_fit, meaning
from worker.features import EVENT, VERDICT, Features
from worker.numeric import Array
from worker.numeric.hashing import derive
from worker.refit.evidence import Evidence
from worker.settings import TenantSettings
from worker.settings.duration import DAY
from worker.wire.batch import Origin
from worker.wire.outgoing import NO_FIT, SHAPE_CHANGED, Rejected

_NEWS = 0.05
"""A refit waits for this much more evidence, or else for a day."""
_RERANKED = 20_000
_NO_EVENTS = np.zeros(0, EVENT)
_PLAIN = ("active", "has_history", "silent_before", "swept_at")


class Tenant:
    def __init__(
        self, name: str, secret: bytes, identity: Identity, settings: TenantSettings, offset: int
    ) -> None:
        self.name, self._secret, self._identity = name, secret, identity
        self.salt = np.frombuffer(derive(secret, "sample", name), "<u8")[0]
        self._take(settings)
        self.features = Features(settings.features.signals)
        self.memory = Memory(1 + len(self.features.inventory))
        self.model = Model(name, secret, settings, offset)
        self.waiting = judgment_join.Waiting()
        self.clocks = np.zeros(1, CLOCK)
        self.clock = self.clocks[0]
        self.active = False
        """Whether a transaction has come since the last refit tick."""
        self.has_history = False
        self.silent_before = self.swept_at = 0
        self.image: Any = None
        """What the last snapshot made of this tenant, until it changes."""

    @property
    def now(self) -> int:
        return int(self.clock["now"])

    @property
    def nbytes(self) -> int:
        """What counts against the ceiling: all that grows with the stream."""
        return self.features.nbytes + len(self.memory) * self.memory.row_bytes + self.waiting.used.nbytes

    def score(self, sheet: Sheet, picks: Array) -> None:
        """Decide these rows of the sheet's batch."""
        self.image, self.active = None, True
        self.has_history |= sheet.history == HISTORY_COVERED
        start, more = 0, True
        while more or start < len(picks):
            # Runs end where a window does or the state is tidied, so that batch cuts move neither.
            before = int(self.clock["accepted"])
            room = min(self.model.forest.room, RUN - before % RUN)
            taken, accepted, more = pipeline.run(self, sheet, picks[start : start + room], before)
            start += taken
            if accepted and (before + accepted) % RUN == 0:
                self._tidy()

    def judge(self, judgments: Array, origins: list[Origin], picks: Array, refused: Array) -> None:
        """Take `judgments[picks]`, WAITING records. Marks in `refused` those with no room to wait."""
        self.image = None
        waiting, table = self.waiting, self.memory.table
        codes = np.array([waiting.origins.setdefault(origin, len(waiting.origins)) for origin in origins])
        judgments["origin"][picks] = codes[judgments["origin"][picks]]
        waiting.reserve(len(picks) + 1)
        limit = self.settings.memory.ceiling // 8 // judgment_join.WAITING.itemsize
        verdicts = np.empty(len(picks), VERDICT)
        made = judgment_join.submit(
            judgments,
            picks,
            waiting.heap,
            waiting.counts,
            limit,
            table.rows,
            table.index,
            self.clocks,
            verdicts,
            refused,
        )
        if made:
            self.features.observe(_NO_EVENTS, verdicts[:made])

    def tick(self, tick: Tick) -> list[Rejected]:
        if tick.timer == "roll":
            if self.model.roll_if_old(tick.at, self.settings.forest.max_age):
                self.image = None
            return []
        rejected = self._settle_waiting(tick) if len(self.waiting) else []
        if tick.judgments_heard is not None:
            self._mature(min(self.now, tick.judgments_heard) - self.settings.labels.maturity)
        if self.active:
            self.image, self.active = None, False
        return rejected

    @property
    def due(self) -> bool:
        """Whether a refit would have something new to work on."""
        model = self.model
        if not (self.clock["heard_at"] and model.warm):
            return False
        news = self.clock["judged"] - model.fitted_on
        patience = min(DAY, self.settings.calibration.max_age // 4)
        enough = max(1, _NEWS * min(model.fitted_on, len(self.memory)))
        return bool(news >= enough or self.now - model.refitted_at >= patience)

    def evidence(self, offset: int) -> Evidence:
        model = self.model
        covers_live = self.settings.labels.coverage == "all"
        rows, covered, inputs, first_unjudged = self.memory.freeze(covers_live, self.silent_before)
        return Evidence(
            tenant=self.name,
            shape=model.shape,
            settings=self.settings,
            offset=offset,
            rows=rows,
            covered=covered,
            features=inputs,
            clock=self.now,
            last_judgment=int(self.clock["last_judgment"]),
            silent_before=self.silent_before,
            first_unjudged=first_unjudged,
            state=model.handover,
            ranker=model.ranker.dumps() if model.ranker else None,
            judged=int(self.clock["judged"]),
            contested=model.contested,
            unseen=model.unseen,
        )

    def refit(self, refit: Refit) -> bytes | None:
        """Put a finished refit in force, unless it is stale. Gives its message if that is news."""
        model = self.model
        if refit.shape != model.shape or refit.evidence < model.since:
            return None
        self.image = None
        model.since, model.handover, model.contested = refit.evidence + 1, refit.state, refit.contested
        model.fitted_on, model.refitted_at = refit.judged, self.now
        fit, refusal = decode_fit(refit.fit), model.refusal
        if fit.refused:
            # The fit in force stays, until it goes stale.
            model.refusal = refit.fit
            return refit.fit if refusal is None or decode_fit(refusal).refused != fit.refused else None
        previous, ranker = model.stamp[0], model.ranker.dumps() if model.ranker else None
        model.adopt(refit.fit, refit.ranker)
        model.refusal, model.fitted_at, model.unseen = None, self.now, refit.unseen
        if model.ranker and refit.ranker != ranker:
            latest = unpack(self.memory.inputs[: len(self.memory)][-_RERANKED:])
            scored = ~np.isnan(self.memory.table.used["score"][-_RERANKED:])
            model.budget.rerank(model.ranker.rank(latest[scored]))
        return refit.fit if refusal or fit.fit != previous else None

    def would_reshape(self, settings: TenantSettings) -> bool:
        return meaning(settings) != meaning(self.settings)

    def configure(self, settings: TenantSettings, offset: int) -> None:
        if settings == self.settings:
            return
        self.image = None
        if self.would_reshape(settings):
            self.features.declare(settings.features.signals)
            self.memory.reshape(1 + len(self.features.inventory))
            why = SHAPE_CHANGED if self.model.fit else self.model.why
            self.model = Model(self.name, self._secret, settings, offset, why)
        elif self.model.ranker and not settings.ranker.enabled:
            self.model.adopt(None, None)
            self.model.why, self.model.contested = NO_FIT, 0
        if settings.labels.maturity > self.settings.labels.maturity:
            self.silent_before -= settings.labels.maturity - self.settings.labels.maturity
        self.model.since, self.model.refitted_at = offset, 0
        self._take(settings)

    def forget(self, account: str, offset: int) -> None:
        self.image = None
        key = self._identity.of("account", account)
        self.features.forget(key)
        self.memory.keep(self.memory.table.used["account"] != key)
        self.model.since = offset

    def state(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state() for name in ("features", "memory", "model", "waiting")}
        plain = {name: getattr(self, name) for name in _PLAIN}
        return parts | plain | {"clock": self.clocks, "settings": self.settings.to_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _PLAIN:
            setattr(self, name, state[name])
        for name in ("features", "memory", "waiting"):
            getattr(self, name).restore(state[name])
        self.clocks[:] = state["clock"].view(CLOCK)
        if state["model"]["shape"] == self.model.shape:
            self.model.restore(state["model"])
        else:  # this release scores differently from the one that took the snapshot
            self.memory.reshape(1 + len(self.features.inventory))
            self.model.why = SHAPE_CHANGED

    def _take(self, settings: TenantSettings) -> None:
        self.settings = settings
        limits = settings.features.reporting_limits
        self.limits = {self._identity.of("currency", name.upper()): limit for name, limit in limits.items()}

    def _mature(self, before: int) -> None:
        if before > self.silent_before:
            if self.has_history or self.settings.labels.coverage == "all":
                self.clock["judged"] += self.memory.count_before(before) - self.memory.count_before(
                    self.silent_before
                )
            self.image, self.silent_before = None, before

    def _settle_waiting(self, tick: Tick) -> list[Rejected]:
        waiting, table = self.waiting.used, self.memory.table
        overdue = (
            -NEVER if tick.transactions_heard is None else tick.transactions_heard - self.settings.labels.wait
        )
        fates = np.zeros(len(waiting), np.uint8)
        judgment_join.triage(waiting, table.rows, table.index, self.now, not self.active, overdue, fates)
        if not fates.any():
            return []
        self.image = None
        joining, expired = (
            _in_order(waiting[fates == fate]) for fate in (judgment_join.JOINS, judgment_join.EXPIRES)
        )
        verdicts = np.empty(len(joining), VERDICT)
        made = judgment_join.join_all(joining, table.rows, table.index, self.clocks, verdicts)
        self.features.observe(_NO_EVENTS, verdicts[:made])
        self.waiting.keep(fates == judgment_join.STAYS)
        return strays(expired, list(self.waiting.origins), self.name)

    def _tidy(self) -> None:
        """Expire what is old and, past the ceiling, come down to three quarters of it."""
        limits = self.settings.memory
        full = self.nbytes > limits.ceiling
        if not full and self.now - self.swept_at < min(limits.horizon, limits.idle) // 8:
            return
        self.swept_at = self.now
        self.features.expire(self.now - limits.idle)
        most = len(self.memory)
        if full:
            room = 3 * limits.ceiling // 4 - self.waiting.used.nbytes
            # Entities and decisions have half each, and either may take what the other leaves.
            entity_room = max(room // 2, room - most * self.memory.row_bytes)
            if self.features.nbytes > entity_room:
                self.features.shrink(entity_room)
            most = (room - self.features.nbytes) // self.memory.row_bytes
        self.memory.trim(self.now - limits.horizon, most, limits.duplicates)


def _in_order(judgments: Array) -> Array:
    return judgments[np.lexsort((judgments["serial"], judgments["time"]))]
