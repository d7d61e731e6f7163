"""The limits that the tenants of one log partition share: how many there are, and what may wait."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from worker.engine.state.judgment_heap import WAITING
from worker.engine.tenant import Tenant
from worker.numeric import Array
from worker.wire.batch import Batch

RESERVED = 4
"""So many of a tenant's judgments may always wait, and one more for each decision that it remembers."""
SHARED = 200_000
"""Beyond those, so many may wait in all."""
STRAYS_A_TICK = 50_000


def turned_away(batch: Batch, known: Collection[str], most: int) -> set[str]:
    """The batch's new tenants that find no place. The first to come are the first to be served."""
    if len(known) + len(batch.tenants) <= most:
        return set()
    codes, first = np.unique(batch.rows["tenant"], return_index=True)
    names = (batch.tenants[code] for code in codes[np.argsort(first)].tolist())
    return set([name for name in names if name not in known][max(most - len(known), 0) :])


class SharedRoom:
    """How many more judgments may wait beyond their tenants' reserves. Only what changed is counted again."""

    def __init__(self, tenants: Mapping[str, Tenant]) -> None:
        self._tenants = tenants
        self._borrowed: dict[str, int] = {}
        self._left, self._changed = SHARED, set[str]()
        self._counted = False

    def note(self, changed: Iterable[str] | None) -> None:
        """None is for any tenant."""
        self._counted &= changed is not None and len(self._changed) <= len(self._tenants)
        if self._counted:
            self._changed.update(changed or ())

    def left(self) -> int:
        for name in self._changed if self._counted else {*self._tenants, *self._borrowed}:
            self._left += self._borrowed.pop(name, 0)
            if (tenant := self._tenants.get(name)) and (borrowed := -_reserve_left(tenant)) > 0:
                self._borrowed[name], self._left = borrowed, self._left - borrowed
        self._changed, self._counted = set(), True
        return self._left


def seated(wanting: Sequence[tuple[Tenant, Array]], room: int | None) -> list[Array]:
    """Of each tenant's rows, those that may wait. The shared `room` goes in the order of rows."""
    allowed = [rows[: max(_most(tenant) - len(tenant.judgments), 0)] for tenant, rows in wanting]
    if room is None or not wanting:
        return allowed
    own = [max(_reserve_left(tenant), 0) for tenant, _ in wanting]
    borrowing = np.sort(np.concatenate([rows[count:] for rows, count in zip(allowed, own, strict=True)]))
    if len(borrowing) <= max(room, 0):
        return allowed
    bar = borrowing[max(room, 0)]
    return [rows[: max(count, rows.searchsorted(bar))] for rows, count in zip(allowed, own, strict=True)]


def _reserve_left(tenant: Tenant) -> int:
    return RESERVED + len(tenant.decisions) - len(tenant.judgments)


def _most(tenant: Tenant) -> int:
    return tenant.settings.memory.ceiling // 8 // WAITING.itemsize
