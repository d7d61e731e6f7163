"""A copy of the group's offsets in the state topic, for when Kafka has lost them."""

import time
from collections.abc import Mapping
from typing import NamedTuple, Self

import msgspec

from worker.kafka.client.cluster import Partition
from worker.kafka.client.outbox import Outbox
from worker.kafka.errors import TopicError
from worker.kafka.state.topic import BOOKMARK_KEY, Stored

_SECONDS = 5.0
"""Between two bookmarks. One in every step would cost each a partition, and lengthen every restore."""


class Bookmark(NamedTuple):
    positions: dict[Partition, int]
    """Exact for the log partition that it belongs to. The inputs had been read at least so far."""
    timestamp: int
    """In milliseconds. What later steps published has a later one."""

    @classmethod
    def of(cls, stored: Stored) -> Self | None:
        if (record := stored.bookmark) is None:
            return None
        try:
            pairs = msgspec.json.decode(record.value or b"", type=list[tuple[Partition, int]])
        except msgspec.DecodeError:
            raise TopicError(
                f"{BOOKMARK_KEY.decode()} in the state topic is damaged; send that key a tombstone"
            ) from None
        return cls(dict(pairs), record.timestamp)


class Bookmarks:
    """Writes one log partition's. Its first step has one, so no other worker's clock stamps what follows."""

    def __init__(self, source: Partition) -> None:
        self._source = source
        self._positions: dict[Partition, int] = {}
        self._due = 0.0

    def write(self, outbox: Outbox, position: int, group: Mapping[Partition, int]) -> None:
        """Add one to a step that ends at `position`, if it is time, or if the step writes state anyway."""
        free = outbox.writes_to("state", self._source.partition)
        if free or time.monotonic() >= self._due:
            positions = {each: at for each, at in group.items() if each.topic != self._source.topic}
            positions[self._source] = position
            if free or positions != self._positions:
                value = msgspec.json.encode(list(positions.items()))
                outbox.put("state", self._source.partition, BOOKMARK_KEY, value)
                self._positions, self._due = positions, time.monotonic() + _SECONDS
