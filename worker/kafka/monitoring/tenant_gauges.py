"""Sums up a worker's tenants in the background, so that a scrape's cost does not grow with them."""

import asyncio
from collections.abc import Iterable
from math import inf, nan

from worker.engine.status import TenantStatus
from worker.kafka.monitoring import metrics

_STATES = ("calibrated", "warming", "no_fit", "shape_changed", "stale")
_SLICE = 2048
"""Tenants counted between two turns of the event loop."""


async def measure_tenants(tenants: Iterable[TenantStatus]) -> None:
    states, ages, found = dict.fromkeys(_STATES, 0), [], []
    drifting, turned_away, held, fullest = 0, 0, 0, 0.0
    for number, tenant in enumerate(tenants, 1):
        states[tenant.reason or "calibrated"] += 1
        drifting += bool(tenant.drift)
        turned_away += tenant.turned_away
        if tenant.fit_age is not None:
            ages.append(tenant.fit_age)
        if tenant.found is not None:
            found.append(tenant.found)
        held += tenant.memory
        fullest = max(fullest, tenant.memory / (tenant.ceiling or inf))
        if not number % _SLICE:
            await asyncio.sleep(0)
    metrics.set_all(metrics.TENANTS, states)
    metrics.DRIFTING.set(drifting)
    metrics.TURNED_AWAY.set(turned_away)
    metrics.FIT_AGE.set(max(ages, default=nan))
    metrics.FOUND.set(min(found, default=nan))
    metrics.STATE.set(held)
    metrics.FULLEST.set(fullest)
