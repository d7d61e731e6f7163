"""The engine: log entries in, messages out, with no clock, I/O or unseeded randomness."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from worker.engine import admission
from worker.engine.entries import (
    ENGINE_VERSION,
    Configure,
    Entry,
    Forget,
    Genesis,
    Judgments,
    NewerLog,
    Refit,
    Skipped,
    Tick,
    Transactions,
    Upgrade,
)
from worker.engine.outputs import Outputs
from worker.engine.rejections import FATES, NO_ROOM, rejections, skipped
from worker.engine.scoring import pipeline
from worker.engine.scoring.buffer import Buffer
from worker.engine.scoring.deduplicate import NO_TENANT
from worker.engine.state.id_hashing import IdHasher
from worker.engine.state.judgment_heap import waiting_records
from worker.engine.status import TenantStatus, status
from worker.engine.tenant import Outcome, Tenant
from worker.numeric import Array
from worker.settings import EngineSettings
from worker.wire.batch import Batch
from worker.wire.json_column import JsonColumn
from worker.wire.outgoing import Messages, Rejected


class Engine:
    """The tenants of one log partition. Its results do not depend on where batches are cut."""

    def __init__(self, genesis: Genesis) -> None:
        _require_version(genesis.engine)
        self.genesis = genesis
        self.settings = EngineSettings.from_dict(genesis.settings)
        self.hasher = IdHasher(genesis.secret)
        self.offset = -1
        self.tenants: dict[str, Tenant] = {}
        self._room = admission.SharedRoom(self.tenants)
        self.ahead: dict[str, int] = {}
        """Restored tenants that have already seen the log up to a later offset."""
        self.settled = -1
        """The latest of those offsets. No shared limit was reached up to it."""
        self.on_crowding: Callable[[], object] = lambda: None
        """Called before an entry whose effect on one tenant may depend on the others."""
        self.watch: set[tuple[str, str]] = set()
        self.watched: list[dict[str, Any]] = []
        """The transaction, features, fit and settings of each decided (tenant, id) in `watch`."""

    def apply(self, offset: int, entry: Entry, *, silent: bool = False) -> Outputs:
        """Apply the entry at this log offset. `silent` saves making the decisions' messages."""
        room = self._room.left() if isinstance(entry, Judgments) else 0
        crowded = offset > self.settled and self._is_crowded(entry, room)
        if crowded:
            self.on_crowding()
        self.offset = offset
        self._room.note(self._concerned(entry))
        match entry:
            case Skipped() if entry.batch:
                return Outputs(refused=skipped(entry.batch))
            case Transactions() | Judgments() if not len(entry.batch):
                pass
            case Transactions():
                return self._score(entry, silent, crowded)
            case Judgments():
                return self._judge(entry, room if crowded else None)
            case Tick():
                return self._tick(entry, crowded)
            case Refit() if entry.tenant in self.tenants and self._behind(entry.tenant):
                if fit := self.tenants[entry.tenant].refit(entry):
                    return Outputs(
                        fits=Messages(JsonColumn.split(fit + b"\n"), [entry.tenant], np.zeros(1, np.int64))
                    )
            case Configure():
                self.settings = EngineSettings.from_dict(entry.settings)
                for tenant in self._tenants_behind():
                    tenant.configure(self.settings.of(tenant.name), offset)
                return Outputs(due=self.due())
            case Forget() if entry.tenant in self.tenants and self._behind(entry.tenant):
                if entry.account is None:
                    del self.tenants[entry.tenant]
                else:
                    self.tenants[entry.tenant].forget(entry.account, offset)
            case Genesis() | Upgrade():
                _require_version(entry.engine)
                return Outputs(due=self.due())
        return Outputs()

    def tenant(self, name: str) -> Tenant:
        """The tenant, new if need be."""
        if name not in self.tenants:
            self.tenants[name] = Tenant(
                name, self.genesis.secret, self.hasher, self.settings.of(name), self.offset
            )
        return self.tenants[name]

    def due(self) -> list[str]:
        return [tenant.name for tenant in self._tenants_behind() if tenant.due]

    def preview(self, settings: EngineSettings) -> dict[str, Outcome]:
        return {name: tenant.preview(settings.of(name)) for name, tenant in self.tenants.items()}

    def status(self) -> list[TenantStatus]:
        return [status(self.tenants[name]) for name in sorted(self.tenants)]

    def _behind(self, name: str) -> bool:
        return self.ahead.get(name, -1) < self.offset

    def _tenants_behind(self, among: list[str] | None = None) -> Iterator[Tenant]:
        # By name, so that the order of messages is the same after a restore.
        names = self.tenants if among is None else self.tenants.keys() & among
        return (self.tenants[name] for name in sorted(names) if self._behind(name))

    def _concerned(self, entry: Entry) -> Iterable[str] | None:
        """The tenants whose decisions or waiting judgments an entry can change. None is all."""
        match entry:
            case Transactions() | Judgments():
                return entry.batch.tenants
            case Tick():
                return entry.tenants
        return () if isinstance(entry, Refit) else None

    def _is_crowded(self, entry: Entry, room: int) -> bool:
        """Whether this entry might reach a limit that the tenants share, or remove one of them."""
        tenants = self.tenants
        match entry:
            case Transactions() | Judgments() if admission.turned_away(
                entry.batch, tenants, self.settings.memory.tenants
            ):
                return True
            case Judgments():
                return len(entry.batch) > room
            case Tick(timer="refit"):
                ticked = list(self._tenants_behind(entry.tenants))
                waiting = sum(len(each.judgments) for each in ticked)
                return waiting > admission.STRAYS_A_TICK or any(
                    each.is_abandoned(entry.at) for each in ticked
                )
        return False

    def _shares(self, batch: Batch, fates: Array, crowded: bool) -> Iterator[tuple[Tenant, Array]]:
        """Each tenant with its rows. Those of tenants that find no place are marked in `fates`."""
        away = admission.turned_away(batch, self.tenants, self.settings.memory.tenants) if crowded else ()
        for name, picks in batch.by_tenant():
            if name in away:
                fates[picks] = NO_TENANT
            elif self._behind(name):
                yield self.tenant(name), picks

    def _score(self, entry: Transactions, silent: bool, crowded: bool) -> Outputs:
        batch = entry.batch
        buffer = Buffer(entry, self.hasher, silent)
        for name, watched_id in self.watch:
            same_id = np.flatnonzero(buffer.hashes["id"] == self.hasher.of("id", watched_id)).tolist()
            buffer.watched |= {row: {} for row in same_id if batch.tenants[batch.rows["tenant"][row]] == name}
        for tenant, picks in self._shares(batch, buffer.fates, crowded):
            pipeline.score(tenant, buffer, picks)
        self.watched += filter(None, buffer.watched.values())
        return Outputs() if silent else Outputs(buffer.scored())

    def _judge(self, entry: Judgments, room: int | None) -> Outputs:
        """`room` is None unless the entry might fill it."""
        batch, crowded = entry.batch, room is not None
        records, fates = waiting_records(entry, self.hasher.of_batch(batch)), np.zeros(len(batch), np.uint8)
        wanting = [
            (each, each.judge(batch, records, picks)) for each, picks in self._shares(batch, fates, crowded)
        ]
        refused = fates > 0
        for (tenant, picks), seated in zip(wanting, admission.seated(wanting, room), strict=True):
            refused[picks[len(seated) :]] = True
            if len(seated):
                tenant.judgments.hold(records.take(seated), batch.origins)
        rows = np.flatnonzero(refused)
        grounds = [FATES.get(fate, NO_ROOM) for fate in fates[rows].tolist()]
        return Outputs(refused=rejections(batch, rows, grounds) if len(rows) else None)

    def _tick(self, tick: Tick, crowded: bool) -> Outputs:
        rejected: list[Rejected] = []
        due = []
        for tenant in self._tenants_behind(tick.tenants):
            if crowded and tenant.is_abandoned(tick.at):
                del self.tenants[tenant.name]
                continue
            rejected += tenant.tick(tick, admission.STRAYS_A_TICK - len(rejected))
            if tick.timer == "refit" and tenant.due:
                due.append(tenant.name)
        return Outputs(refused=Messages.of(rejected) if rejected else None, due=due)


def _require_version(version: int) -> None:
    if version > ENGINE_VERSION:
        raise NewerLog(
            f"the log needs engine version {version} and this release has {ENGINE_VERSION}; upgrade oddsmith"
        )
