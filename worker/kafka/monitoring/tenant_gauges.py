"""Sums up a worker's tenants in the background, so that a scrape's cost does not grow with them."""

import asyncio
import time
from collections.abc import Iterable
from math import nan

from worker.engine.core import Engine
from worker.engine.status import fit_age, has_drifted, missing
from worker.engine.tenant import Tenant
from worker.kafka.monitoring import metrics

_STATES = ("calibrated", "warming", "no_fit", "shape_changed", "stale")
_SLICE = 128
"""Tenants counted between two turns of the event loop."""
_SHARE_OF_CORE = 0.01


async def measure_tenants(engines: Iterable[Engine]) -> float:
    """Set the tenants' gauges. Gives the seconds to rest before the next time."""
    tenants: list[Tenant] = [tenant for engine in engines for tenant in engine.tenants.values()]
    states, ages, found = dict.fromkeys(_STATES, 0), [], []
    drifting, turned_away, held, fullest, spent = 0, 0, 0, 0.0, 0.0
    for start in range(0, len(tenants), _SLICE):
        began = time.thread_time()
        for tenant in tenants[start : start + _SLICE]:
            states[missing(tenant)[0] or "calibrated"] += 1
            drifting += bool(has_drifted(tenant))
            turned_away += tenant.budget.turned_away
            if (age := fit_age(tenant)) is not None:
                ages.append(age)
            if (share := tenant.clock.share("found")) is not None:
                found.append(share)
            held += (size := tenant.nbytes)
            fullest = max(fullest, size / tenant.settings.memory.ceiling)
        spent += time.thread_time() - began
        await asyncio.sleep(0)
    metrics.set_all(metrics.TENANTS, states)
    metrics.DRIFTING.set(drifting)
    metrics.TURNED_AWAY.set(turned_away)
    metrics.FIT_AGE.set(max(ages, default=nan))
    metrics.FOUND.set(min(found, default=nan))
    metrics.STATE.set(held)
    metrics.FULLEST.set(fullest)
    return max(1, spent / _SHARE_OF_CORE)
