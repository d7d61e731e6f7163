"""The waits that brokers ask for when a client is over a quota."""

import asyncio
import time
from collections.abc import Hashable

from worker.kafka.monitoring.logs import log

_WARN_SECONDS = 60


class Throttle:
    """A broker reads nothing from a connection that it has throttled, so a request would only time out."""

    _warned = -float("inf")

    def __init__(self) -> None:
        self.until = 0.0
        """When the last wait ends, by the monotonic clock."""
        self._connections: dict[Hashable, float] = {}

    def note(self, connection: Hashable, seconds: float) -> None:
        at = time.monotonic()
        self._connections[connection] = at + seconds
        self.until = max(self.until, at + seconds)
        if at > Throttle._warned + _WARN_SECONDS:
            Throttle._warned = at
            advice = "if the lag does not fall, raise the quota of this user or of client id oddsmith"
            log.warning("throttled by a Kafka quota", seconds=seconds, advice=advice)

    async def wait(self, connection: Hashable = None) -> None:
        """Until this connection may be used, or else every one."""
        until = self.until if connection is None else self._connections.get(connection, 0)
        if (seconds := until - time.monotonic()) > 0:
            await asyncio.sleep(seconds)
