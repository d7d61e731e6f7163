"""Which rows of a history a log partition still lacks, and the order in which it should get them."""

from dataclasses import dataclass

import numpy as np

from worker.engine.core import Engine
from worker.engine.state.layouts import LIVE
from worker.errors import OddsmithError
from worker.numeric import Array
from worker.wire.batch import Batch


class LiveTenant(OddsmithError):
    def __init__(self, tenant: str) -> None:
        super().__init__(
            f"tenant {tenant!r} has live transactions, and its clock cannot go back to the history. Stop its "
            "traffic and erase it with `oddsmith forget` first, or leave it out of the files"
        )


@dataclass(frozen=True)
class History:
    """`order` and `tail` number the transactions from 0, and the judgments after them."""

    transactions: Batch
    judgments: Batch
    order: Array
    """By time, with no judgment before its transaction."""
    tail: Array
    """The judgments that came after their tenant's last transaction."""

    @property
    def tenants(self) -> list[str]:
        return self.transactions.tenants

    def rows(self, picks: Array) -> tuple[Batch, Batch]:
        count = len(self.transactions)
        return self.transactions.take(picks[picks < count]), self.judgments.take(
            picks[picks >= count] - count
        )


def arrange(engine: Engine, transactions: Batch, judgments: Batch) -> History:
    """Leaves out what an earlier run has put in the log, and judgments that could only wait in vain."""
    times = np.concatenate([transactions.rows["time"], judgments.rows["time"]])
    wanted, late = np.zeros((2, len(times)), bool)
    ids, judged_ids = (engine.hasher.of_batch(batch)["id"] for batch in (transactions, judgments))
    judged = dict(judgments.by_tenant())
    for name, rows in transactions.by_tenant():
        remembered, clock = _past(engine, name)
        new = rows[(times[rows] >= clock) & ~np.isin(ids[rows], remembered)]
        wanted[new] = True
        if (own := judged.get(name)) is None:
            continue
        by_id = rows[np.argsort(ids[rows], kind="stable")]
        subject = by_id[np.minimum(np.searchsorted(ids[by_id], judged_ids[own]), len(by_id) - 1)]
        places, is_new = own + len(transactions), wanted[subject] & (ids[subject] == judged_ids[own])
        wanted[places] = is_new | np.isin(judged_ids[own], remembered)
        times[places[is_new]] = np.maximum(times[places], times[subject])[is_new]
        late[places] = times[places] > times[rows[-1]]
    order = np.flatnonzero(wanted)
    order = order[np.argsort(times[order], kind="stable")]
    return History(transactions, judgments, order[~late[order]], order[late[order]])


def _past(engine: Engine, name: str) -> tuple[Array, int]:
    """The hashes of the ids that a tenant remembers, and its clock."""
    if (tenant := engine.tenants.get(name)) is None:
        return np.zeros(0, np.uint64), 0
    rows = tenant.decisions.rows
    if (rows["history"] == LIVE).any():
        raise LiveTenant(name)
    return rows["key"], tenant.clock.now
