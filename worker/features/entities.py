"""A tenant's tables of aggregates, and what they let go of."""

import numpy as np
from numpy import uint64 as u64

from worker.features.aggregates import FLOW, LINK, PARTY, Tables
from worker.features.signals import HABIT
from worker.features.transfers import LEDGER
from worker.numeric import Array, kernel
from worker.numeric.hashing import combine
from worker.numeric.table import Table
from worker.settings.duration import HOUR

_ONE_OFFS = 16
"""Values that were seen only once are sure of no more than one part in this many of the room."""
_LAYOUTS = {"parties": PARTY, "flows": FLOW, "links": LINK, "ledgers": LEDGER, "habits": HABIT}
_NO_LEDGERS = Table(LEDGER)


class Entities(dict[str, Table]):
    """The tables by name. Each is made when it is first asked for."""

    def __missing__(self, name: str) -> Table:
        return self.setdefault(name, Table(_LAYOUTS[name]))

    @property
    def nbytes(self) -> int:
        return sum(len(table) * table.row_bytes for table in self.values())

    def writable(self, events: int, keys: int, limits: int) -> Tables:
        parties, flows, links = self["parties"], self["flows"], self["links"]
        parties.reserve((4 + keys) * events)
        flows.reserve((4 + keys) * events)
        links.reserve((2 + keys + limits) * events)
        return parties.rows, parties.index, flows.rows, flows.index, links.rows, links.index

    def with_room(self, name: str, more: int) -> tuple[Array, Array]:
        """A table's rows and index. With no room wanted, no table is made for it."""
        if not more:
            return _NO_LEDGERS.rows, _NO_LEDGERS.index
        (table := self[name]).reserve(more)
        return table.rows, table.index

    def expire(self, before: int) -> None:
        """Drop entities last seen before this time."""
        for table in self.values():
            recent = table.used["last"] >= before
            if not recent.all():
                table.keep(recent)

    def shrink(self, nbytes: int, now: int) -> None:
        """Drop the longest idle entities until the rest fit. One-off values cannot push the others out."""
        parties, flows = self["parties"].used, self["flows"].used
        suspect = parties["productive"] > 0.1
        once = (parties["month"] == 0) & (parties["age"] == 0) & ~suspect
        one_offs = {"parties": once, "flows": np.isin(flows["owner"], parties["key"][once])}
        names = [name for name in _LAYOUTS if name in self]
        # Idleness counts for most where least is lost.
        haste = {"parties": np.where(suspect, 1 / 16, 1), "links": 64}
        idle = np.concatenate(
            [(np.maximum(now - self[name].used["last"], 0) + HOUR) * haste.get(name, 2) for name in names]
        )
        one_off = np.concatenate([one_offs.get(name, np.zeros(len(self[name]), bool)) for name in names])
        sizes = [len(self[name]) for name in names]
        costs = np.repeat([self[name].row_bytes for name in names], sizes)
        order = np.argsort(idle, kind="stable")
        surplus = one_off[order] & (np.cumsum((costs * one_off)[order]) > nbytes // _ONE_OFFS)
        order = np.concatenate([order[~surplus], order[surplus]])
        fits = np.zeros(len(idle), bool)
        fits[order] = np.cumsum(costs[order]) <= nbytes
        for name, mask in zip(names, np.split(fits, np.cumsum(sizes)), strict=False):
            self[name].keep(mask)

    def forget(self, account: u64, as_counterparty: u64 | None = None) -> None:
        """Drop an account, with the values and counterparties that only it has used."""
        own = np.array([account, as_counterparty or account])
        parties, links = self["parties"].used, self["links"].used
        first = parties["first"] == account >> u64(32)
        gone = np.concatenate([own, parties["key"][first & (parties["shared"] == 0)]])
        parties["first"][first], parties["first_uses"][first] = 0, 0
        self["links"].keep(links["key"] != _links_to(links["owner"], own[1]))
        for name, table in self.items():
            table.keep(~np.isin(table.used["key" if name in ("parties", "ledgers") else "owner"], gone))
        for field in ("payers", "source") if "ledgers" in self else ():
            column = self["ledgers"].used[field]
            column[np.isin(column, own)] = 0


@kernel
def _links_to(accounts: Array, party: u64) -> Array:
    return np.array([combine(account, party) for account in accounts], np.uint64)
