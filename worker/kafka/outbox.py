"""The records that one transaction will write."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from worker.engine import entries
from worker.engine.entries import Entry
from worker.kafka import hooks
from worker.kafka.cluster import Partition, now
from worker.kafka.layout import Layout
from worker.settings.worker import Role
from worker.wire.outgoing import Messages

BATCH_BYTES = 900_000
"""Safely under the megabyte that a broker accepts by default."""
ENTRY_BYTES = 8_000_000
"""The log accepts more, because a refit cannot be split."""

_RECORD_OVERHEAD = 24


class Outbox:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.published: list[tuple[Role, Messages]] = []
        self._keys: dict[Partition, list[bytes | None]] = defaultdict(list)
        self._values: dict[Partition, list[bytes | None]] = defaultdict(list)
        self._sizes: dict[Partition, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self._values.values()))

    def put(self, role: Role, number: int, key: bytes | None, value: bytes | None) -> None:
        target = self.layout.partition(role, number)
        self._keys[target].append(key)
        self._values[target].append(value)
        self._sizes[target].append(len(key or b"") + len(value or b""))

    def append(self, number: int, entry: Entry) -> None:
        """Add an entry to a partition of the log."""
        self.put("log", number, None, entries.encode(entry))

    def publish(self, role: Role, messages: Messages | None) -> None:
        """Add messages, keyed by tenant. Each tenant's keep their order."""
        if not messages:
            return
        self.published.append((role, messages))
        names = [None if tenant is None else tenant.encode() for tenant in messages.tenants]
        keys = np.array(names, object)[messages.tenant]
        values = np.array(messages.lines.data.split(b"\n")[:-1], object)
        key_sizes = np.array([len(name or b"") for name in names])
        sizes = np.diff(messages.lines.bounds) + key_sizes[messages.tenant]
        numbers = self.layout.route(role, messages.tenants)[messages.tenant]
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            target, rows = self.layout.partition(role, number), numbers == number
            self._keys[target] += keys[rows].tolist()
            self._values[target] += values[rows].tolist()
            self._sizes[target] += sizes[rows].tolist()

    def batches(self, compression: str) -> dict[Partition, Iterator[Any]]:
        """Each partition's records, in batches that the broker will accept."""
        state = self.layout.topics.name("state")  # its chunks are compressed already
        return {to: self._batches(to, "none" if to.topic == state else compression) for to in self._values}

    def _batches(self, target: Partition, compression: str) -> Iterator[Any]:
        keys, values = self._keys[target], self._values[target]
        totals = np.concatenate(([0], np.cumsum(np.array(self._sizes[target]) + _RECORD_OVERHEAD)))
        cuts = [0]
        while cuts[-1] < len(values):
            fitting = int(np.searchsorted(totals, totals[cuts[-1]] + BATCH_BYTES, "right")) - 1
            cuts.append(max(fitting, cuts[-1] + 1))
        for start, stop in pairwise(cuts):
            yield hooks.build_batch(keys[start:stop], values[start:stop], now() // 1000, compression)
