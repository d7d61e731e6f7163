"""Where a log partition's tenants stand, kept in the state topic so that asking takes no restore."""

import asyncio
import time
from typing import Self

import cramjam
import msgspec

from worker.engine.core import Engine
from worker.engine.status import TenantStatus, status
from worker.kafka.client.cluster import Cluster, Partition, now
from worker.kafka.client.outbox import BATCH_BYTES, Outbox
from worker.kafka.client.reader import PartitionReader
from worker.kafka.state.topic import STATUS_KEY

_SLICE = 128
"""Tenants gone over between two turns of the event loop."""
_SEARCHED = (16, 64, 256, 1024)
"""Offsets, back from the state topic's end. A snapshot's chunks may have come since."""


class Statuses(msgspec.Struct):
    position: int
    """The log was applied at least up to this offset."""
    at: int
    every: float | None
    """Seconds until the next, if the log moves on. None from a worker that is stopping."""
    tenants: list[TenantStatus]

    @classmethod
    async def latest(cls, cluster: Cluster, state: Partition) -> Self | None:
        first, end = (await cluster.starts([state]))[state], (await cluster.ends([state]))[state]
        for count in _SEARCHED:
            reader = PartitionReader(cluster, state, start := max(end - count, first))
            found = [
                each async for read in reader.until(end) for each in read.items if each.key == STATUS_KEY
            ]
            if found:
                try:
                    return msgspec.msgpack.decode(cramjam.zstd.decompress(found[-1].value or b""), type=cls)
                except (msgspec.DecodeError, cramjam.DecompressionError):
                    return None
            end = start
        return None


class StatusWriter:
    """It belongs to one engine, so a failed commit discards it with the state that it describes."""

    def __init__(self, number: int, engine: Engine) -> None:
        self.latest = Statuses(-1, 0, None, [])
        self._number, self._engine, self._written = number, engine, True

    async def refresh(self, position: int, every: float | None) -> float:
        """Go over the tenants, for the next step to write. Gives the seconds of CPU that it took."""
        tenants, found, spent = list(self._engine.tenants.values()), Statuses(position, now(), every, []), 0.0
        for start in range(0, len(tenants), _SLICE):
            began = time.thread_time()
            found.tenants += map(status, tenants[start : start + _SLICE])
            spent += time.thread_time() - began
            await asyncio.sleep(0)
        if position >= self.latest.position:
            self.latest, self._written = found, False
        return spent

    def write(self, outbox: Outbox) -> None:
        if not self._written:
            value = bytes(cramjam.zstd.compress(msgspec.msgpack.encode(self.latest), 1))
            outbox.put("state", self._number, STATUS_KEY, value if len(value) <= BATCH_BYTES else None)
            self._written = True
