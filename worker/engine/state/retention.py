"""What a tenant lets go of, so that it stays within its horizon and its ceiling."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from worker.engine.state.stubs import stubs_of
from worker.engine.state.thinning import shared, thin
from worker.engine.tenant import Tenant

_SHARES = 0.3, 0.25, 0.45
"""Of the room: for entities, stubs and whole decisions."""


def sweep(tenant: Tenant) -> None:
    """Expire what is old and, near the ceiling, come down to seven eighths of it."""
    limits, labels, clock = tenant.settings.memory, tenant.settings.labels, tenant.clock
    aggregates, stubs, store = tenant.aggregates, tenant.stubs, tenant.decisions
    now, full = clock.now, tenant.nbytes > limits.ceiling - limits.ceiling // 128
    if not full and now - clock.swept_at < min(limits.horizon, limits.idle) // 8:
        return
    aggregates.expire(now - limits.idle)
    rows, room = store.writable().used, 7 * limits.ceiling // 8 - tenant.judgments.nbytes
    older = max(len(rows) - limits.duplicates, 0)
    first = min(store.count_before(now - limits.horizon), older)
    keep = np.repeat([False, True], [first, len(rows) - first])
    stub_room, unreportable = limits.ceiling, now - labels.maturity * 3 // 2
    if full:
        # The stubs that this sweep makes are not known yet, and take at most a sixth of what it frees.
        wants = [aggregates.nbytes, stubs.nbytes + (tenant.nbytes - room) // 6, store.nbytes]
        entity_room, stub_room, decision_room = shared(room, wants, _SHARES)
        if aggregates.nbytes > entity_room:
            aggregates.shrink(entity_room, now)
        most = max(decision_room // store.row_bytes - limits.duplicates, 0)
        reports = labels.coverage == "all" or clock["reports"] > 0
        keep[first:older] = thin(rows[first:older], most, now - labels.maturity, reports)
    thinned = stubs_of(store, first + np.flatnonzero(~keep[first:])) if full else None
    lost = int(rows["time"][first - 1]) + 1 if first else 0
    # Every tenant of the worker waits, so the decisions move meanwhile. That part allocates next to nothing,
    # which matters: the allocator keeps what another thread frees.
    with ThreadPoolExecutor(1, "sweep") as thread:
        moved = None if keep.all() else thread.submit(store.keep, keep)
        if thinned:
            stubs.add(*thinned)
        clock.note_sweep(max(lost, stubs.trim(unreportable, now - limits.horizon, stub_room)))
        if moved:
            moved.result()
