"""The records that one transaction will write."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from worker.engine import entries
from worker.engine.entries import Entry, Judgments, Transactions
from worker.kafka.client import record_batches
from worker.kafka.client.cluster import Partition, now
from worker.kafka.client.topology import Topology
from worker.settings.worker import Role
from worker.wire.outgoing import Messages

BATCH_BYTES = 900_000
"""Safely under the megabyte that a broker accepts by default."""
ENTRY_BYTES = 8_000_000
"""The log accepts more, because a refit cannot be split."""


class Outbox:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.published: list[tuple[Role, Messages]] = []
        self._runs: dict[Partition, list[record_batches.Slices]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(len(run.spans) for runs in self._runs.values() for run in runs)

    def writes_to(self, role: Role, number: int) -> bool:
        return self.topology.partition(role, number) in self._runs

    def put(self, role: Role, number: int, key: bytes | None, value: bytes | None) -> None:
        self._runs[self.topology.partition(role, number)].append(record_batches.Slices.of(key, value))

    def append(self, number: int, entry: Entry) -> None:
        """Add an entry to a partition of the log. A batch is cut into entries that the broker will accept."""
        for part in _small_enough(entry) if isinstance(entry, Transactions | Judgments) else [entry]:
            self.put("log", number, None, entries.encode(part))

    def route(self, entry: Transactions | Judgments) -> None:
        """Append each row to its tenant's partition of the log."""
        batch = entry.batch
        numbers = self.topology.route("log", batch.tenants)[batch.rows["tenant"]]
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            rows = np.flatnonzero(numbers == number)
            self.append(number, entry if len(rows) == len(batch) else replace(entry, batch=batch.take(rows)))

    def publish(self, role: Role, messages: Messages | None) -> None:
        """Add messages, keyed by tenant. Each tenant's keep their order."""
        if not messages:
            return
        self.published.append((role, messages))
        names = [(tenant or "").encode() for tenant in messages.tenants]
        sizes, bounds = np.fromiter(map(len, names), np.int64, len(names)), messages.lines.bounds
        spans = np.empty(len(messages), record_batches.SPAN)
        spans["key"] = (np.cumsum(sizes) - sizes)[messages.tenant]
        spans["key_size"] = np.where(sizes, sizes, -1)[messages.tenant]
        spans["value"], spans["value_size"] = bounds[:-1], np.diff(bounds) - 1
        keys, numbers = b"".join(names), self.topology.route(role, messages.tenants)[messages.tenant]
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            run = record_batches.Slices(keys, messages.lines.data, spans.compress(numbers == number))
            self._runs[self.topology.partition(role, number)].append(run)

    def batches(self, compression: str) -> dict[Partition, Iterator[record_batches.Packed]]:
        """Each partition's records, in batches that the broker will accept."""
        state = self.topology.topics.name("state")  # its chunks are compressed already
        stamp = now() // 1000  # one for the step, so that a bookmark's parts it from later steps
        return {
            to: record_batches.pack(runs, BATCH_BYTES, stamp, "none" if to.topic == state else compression)
            for to, runs in self._runs.items()
        }


def _small_enough(entry: Transactions | Judgments) -> Iterator[Entry]:
    batch = entry.batch
    size = batch.rows.nbytes + sum(len(lines.data) for lines in batch.texts.values())
    size += sum(4 * len(tenant) + 5 for tenant in batch.tenants)
    if size > BATCH_BYTES and len(batch) > 1:
        for rows in np.array_split(np.arange(len(batch)), min(len(batch), size // BATCH_BYTES + 1)):
            yield from _small_enough(replace(entry, batch=batch.take(rows)))
    elif len(batch):
        yield entry
