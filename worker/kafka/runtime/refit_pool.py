"""Runs refits off the event loop, so that no tenant's refit holds up scoring or starves another's."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from worker.engine import entries
from worker.kafka.client.outbox import ENTRY_BYTES
from worker.kafka.monitoring.logs import log
from worker.refit.evidence import Evidence
from worker.refit.run import refit

SLOW_SECONDS = 1.0


@dataclass(frozen=True)
class Job:
    tenant: str
    evidence: Callable[[], Evidence | None]
    """Called when its turn comes, so that a waiting job holds no copy. None calls the job off."""
    done: Callable[[bytes | Exception | None], None]
    """Takes the encoded log entry, or why it failed, or None if it was called off."""


class RefitPool:
    """Two threads, first come first served. Tenants whose last refit was slow may hold only one of them."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2, "refit")
        self._quick: deque[Job] = deque()
        self._slow: deque[Job] = deque()
        self._slow_tenants: set[str] = set()
        self._lanes: dict[bool, asyncio.Task[None]] = {}

    def submit(self, job: Job) -> None:
        (self._slow if job.tenant in self._slow_tenants else self._quick).append(job)
        for takes_slow in (False, True):
            if takes_slow not in self._lanes or self._lanes[takes_slow].done():
                self._lanes[takes_slow] = asyncio.create_task(self._drain(takes_slow))

    async def _drain(self, takes_slow: bool) -> None:
        while queue := (self._slow if takes_slow and self._slow else self._quick):
            job, began = queue.popleft(), time.monotonic()
            try:
                job.done(await self._run(job))
            except Exception as error:
                log.error("refit failed", error, tenant=job.tenant)
                job.done(error)
            slow = time.monotonic() - began > SLOW_SECONDS
            (self._slow_tenants.add if slow else self._slow_tenants.discard)(job.tenant)

    async def _run(self, job: Job) -> bytes | None:
        evidence = job.evidence()
        if evidence is None:
            return None
        entry = entries.encode(
            await asyncio.get_running_loop().run_in_executor(self._threads, refit, evidence)
        )
        if len(entry) > ENTRY_BYTES:
            raise ValueError(f"its entry has {len(entry)} bytes and the log takes {ENTRY_BYTES}")
        return entry
