"""Drives an engine outside a worker: for a Scorer, a replay, a what-if, a bootstrap and the tests."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import NamedTuple, Protocol

import numpy as np

from worker.engine.core import Engine
from worker.engine.entries import Entry, Genesis, Judgments, Refit, Tick, Transactions
from worker.engine.outputs import Outputs, Scored
from worker.numeric import Array
from worker.numeric.hashing import derive
from worker.refit.evidence import freeze
from worker.refit.run import failed, refit
from worker.scorer.timers import Timers
from worker.settings import EngineSettings
from worker.settings.duration import DAY, NEVER
from worker.wire.batch import Batch

Log = Callable[[Sequence[Entry]], Iterable[tuple[int, Entry]]]
"""Appends entries, and gives the log up to them with its offsets. Others' entries may come in between."""

_BLOCK = 1 << 14
_MOST_THREADS = 4


class Judge(Protocol):
    """A source of judgments, which may depend on what was decided. Rows are those of the whole stream."""

    def note(self, rows: Array, scored: Scored) -> None: ...

    def judgments(self, tenant: str, row: int, until: int) -> list[Judgments]:
        """Those to hand over before this row, up to the time `until`."""


class _Pause(NamedTuple):
    """A row before which its tenant's timers fire."""

    row: int
    at: int
    until: int
    """When they next fire."""


def new_engine(settings: EngineSettings, secret: bytes | None = None) -> Engine:
    """With no secret, one that follows from `forest.seed`, so that a run can be repeated."""
    secret = secret or derive(b"", "replay", str(settings.forest.seed))
    return Engine(Genesis(secret, "files", 1, settings.engine().to_dict()))


class Driver:
    """Everything goes through `Engine.apply`, and a refit takes effect as soon as it is due."""

    def __init__(self, engine: Engine, log: Log | None = None, longest: int = DAY) -> None:
        self.engine, self.timers = engine, Timers(longest)
        self._log = log or (lambda entries: enumerate(entries, self.engine.offset + 1))

    def append(self, *entries: Entry) -> list[Outputs]:
        """Put entries through the log and the engine, and refit nobody."""
        return [self.engine.apply(offset, entry) for offset, entry in self._log(entries)]

    def apply(self, *entries: Entry) -> list[Outputs]:
        """The same, and then refit the tenants that have come due."""
        outputs = self.append(*entries)
        return outputs + self.refit(dict.fromkeys(name for each in outputs for name in each.due))

    def refit(self, tenants: Iterable[str]) -> list[Outputs]:
        return [outputs for entry in self._refits(tenants) for outputs in self.append(entry)]

    def catch_up(self) -> list[Outputs]:
        """Join every judgment of a known transaction, whatever its date, and refit on all that is new."""
        tick = Tick("refit", NEVER, judgments_watermark=NEVER)
        outputs = self.append(tick, tick)  # the second finds every tenant quiet
        return outputs + self.refit(name for name, tenant in self.engine.tenants.items() if tenant.has_news)

    def stream(self, batch: Batch, judge: Judge | None = None) -> Iterator[Outputs]:
        """Score transactions with the timers running. Decisions come in order, a block at a time."""
        pauses, upcoming = defaultdict(list), dict[int, int]()
        for row in self.timers.advance(batch, self.engine.settings)[::-1].tolist():
            code, at = batch.rows[["tenant", "time"]][row].item()
            pauses[row // _BLOCK].append(_Pause(row, at, upcoming.get(code, NEVER)))
            upcoming[code] = at
        for number, start in enumerate(range(0, len(batch), _BLOCK)):
            rows = np.arange(start, min(start + _BLOCK, len(batch)))
            block = batch if len(rows) == len(batch) else batch.take(rows)
            yield from self._stream_block(block, start, pauses[number][::-1], judge)

    def _stream_block(
        self, block: Batch, start: int, pauses: list[_Pause], judge: Judge | None
    ) -> Iterator[Outputs]:
        """In rounds: each takes every tenant up to its next pause, so that many tenants share an entry."""
        codes, own = block.rows["tenant"], defaultdict(list)
        for pause in pauses:
            own[block.tenants[codes[pause.row - start]]].append(pause)
        rounds, between = np.zeros(len(block), np.int64), {}
        for name, rows in block.by_tenant() if own else ():
            if name in own:
                rounds[rows] = np.searchsorted([pause.row - start for pause in own[name]], rows, side="right")
                between[name] = list[Outputs]()
        parts = []
        for number, pausing in enumerate([(), *zip_longest(*own.values())]):
            due: list[str] = []
            for name, pause in zip(own, pausing, strict=False):
                if pause:
                    between[name] += (made := self.append(*_entries_at(name, pause, judge)))
                    due += made[-1].due
            for entry in self._refits(due):
                between[entry.tenant] += self.append(entry)
            if len(rows := np.flatnonzero(rounds == number)):
                (outputs,) = self.append(Transactions(block.take(rows) if own else block, NEVER))
                assert outputs.scored is not None
                parts.append((rows, outputs.scored))
                if judge:
                    judge.note(start + rows, outputs.scored)
        yield from (outputs for made in between.values() for outputs in made)
        yield Outputs(Scored.merged(block, parts) if own else parts[0][1])

    def _refits(self, tenants: Iterable[str]) -> list[Refit]:
        """Several tenants' run side by side, which changes none of them."""
        if len(names := list(tenants)) < 2:
            return list(map(self._refit, names))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "refit") as threads:
            return list(threads.map(self._refit, names))

    def _refit(self, name: str) -> Refit:
        tenant, offset = self.engine.tenants[name], self.engine.offset
        try:
            return refit(freeze(tenant, offset))
        except Exception as error:
            logging.getLogger("oddsmith").exception("refit failed")
            return failed(tenant, offset, error)


def _entries_at(tenant: str, pause: _Pause, judge: Judge | None) -> list[Entry]:
    return [
        *(judge.judgments(tenant, pause.row, pause.until) if judge else ()),
        Tick("roll", pause.at, tenants=[tenant]),
        Tick("refit", pause.at, pause.at, pause.at, [tenant]),
    ]
