"""Keeps a backlog on several partitions close to the order in which it was produced."""

from typing import NamedTuple

import numpy as np

from worker.kafka.client import record_batches
from worker.kafka.client.cluster import Partition
from worker.kafka.client.reader import Records
from worker.kafka.client.topology import INPUTS
from worker.kafka.runtime.group_offsets import GroupOffsets

_MOST_SHARES = 16
"""The disorder allowed is shared among the partitions, but not so finely that steps become tiny."""


class _Span(NamedTuple):
    """A batch's first and last offset, with their timestamps."""

    offsets: tuple[int, int]
    stamps: tuple[int, int]


class TimeAlignment:
    """No partition may pass another's horizon: the timestamp a little beyond its committed offset.

    Only a partition with a backlog has a horizon, so nothing waits in a live stream. Horizons come from
    Kafka alone, so workers agree on them without talking. The earliest one's partition is never held.
    Records behind an open transaction are no backlog: one producer must not stop every partition.
    """

    def __init__(self, group_offsets: GroupOffsets, disorder: int) -> None:
        self._group_offsets = group_offsets
        partitions = group_offsets.topology.counts["transactions"]
        self._slack = max(1, disorder // min(_MOST_SHARES, partitions))
        self.disorder = max(disorder, self._slack * partitions)
        """By how many records a backlog may be out of order."""
        self._spans: dict[Partition, _Span] = {}

    async def admit(self, source: Partition, waiting: Records, fresh: bool) -> int:
        """How many of the waiting records may go into the log now. If none, it first waits a little.

        Records that are `fresh` from Kafka may be of a backlog that the group's offsets do not show yet.
        """
        if fresh and (len(waiting) > self._slack or self._behind(source)):
            await self._group_offsets.refresh()
        if not (count := await self._count(source, waiting)):
            await self._group_offsets.wait_for(self._behind(source))
        return count

    async def _count(self, source: Partition, waiting: Records) -> int:
        horizons = [await self._horizon(other) for other in self._behind(source)]
        if not horizons:
            return len(waiting)
        frontier = min(horizons)
        # A count and not a search, so that one wild timestamp holds up nothing.
        count = int(np.count_nonzero(waiting.spans["timestamp"] <= frontier))
        if count >= self._slack:
            return count
        full = min(self._slack, len(waiting))
        # Judgments lose nothing by coming early: the engine holds each until its time.
        if count and source.topic == self._group_offsets.topology.topics.name("judgments"):
            return full
        if self._slack < self._group_offsets.backlog(source) and await self._horizon(source) <= frontier:
            return full
        # A step costs about as much as a thousand records, so a few are not worth one yet.
        return count if 2 * count >= full or self._group_offsets.backlog(source) <= self._slack else 0

    def _behind(self, source: Partition) -> list[Partition]:
        inputs = self._group_offsets.topology.partitions(*INPUTS)
        return [
            other for other in inputs if other != source and self._group_offsets.backlog(other) > self._slack
        ]

    async def _horizon(self, partition: Partition) -> float:
        offset = self._group_offsets.positions[partition] + self._slack
        span = self._spans.get(partition)
        if span is None or offset > span.offsets[1]:
            fetch = await self._group_offsets.cluster.fetch(partition, offset, size=1)
            if fetch and fetch.end is None:
                return -np.inf  # over a quota: the next fetch waits that out
            # The header is enough, and spares decompressing the batch.
            header = (
                next((header for header, _ in record_batches.batches(fetch.batches)), None) if fetch else None
            )
            if header is None:
                return np.inf
            span = _Span((header.offset, header.end - 1), (header.began, header.last_time))
            self._spans[partition] = span
        return float(np.interp(offset, *span))
