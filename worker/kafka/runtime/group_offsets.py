"""What one worker knows of the whole group's progress."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from worker.kafka.client.cluster import Cluster, Partition, now
from worker.kafka.client.topology import INPUTS, Topology
from worker.kafka.errors import TopicError
from worker.settings.worker import Role

_SPACING, _LONGEST_WAIT = 0.01, 0.5


class GroupOffsets:
    """Offsets that are refreshed every second, and as often as a waiting partition asks."""

    def __init__(self, cluster: Cluster, topology: Topology) -> None:
        self.cluster = cluster
        self.topology = topology
        self.positions: dict[Partition, int] = {}
        """The committed offset of each input and log partition."""
        self.ends: dict[Partition, int] = {}
        """Their high watermarks: what an open transaction holds back is still to be read."""
        self._readable_ends: dict[Partition, int] = {}
        self.owned: set[Partition] = set()
        """By this worker."""
        self._advanced = asyncio.Event()
        self.log_starts: dict[Partition, int] = {}
        self.watermarks: dict[Role, int] = {}
        """For each input topic, a time at which all that it held is now in the log."""
        self._marks: dict[Role, tuple[int, dict[Partition, int]]] = {}
        self._state_ends: dict[Partition, int] = {}
        self._began = 0.0
        self._lock = asyncio.Lock()

    def lag(self, partition: Partition) -> int:
        return max(0, self.ends.get(partition, 0) - self.positions.get(partition, 0))

    def backlog(self, source: Partition) -> int:
        """As much of an input partition's lag as can be read now."""
        return max(0, self._readable_ends.get(source, 0) - self.positions.get(source, 0))

    def advance(self, partition: Partition, position: int) -> None:
        # Kafka shows a commit a moment after it is made, so an answer can be older than what is known.
        self.positions[partition] = max(position, self.positions.get(partition, 0))
        self._advanced.set()

    async def wait_for(self, partitions: Iterable[Partition]) -> None:
        """Until these may have moved on. Kafka is asked only about those of other workers."""
        if self.owned.issuperset(partitions):
            self._advanced.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._advanced.wait(), _LONGEST_WAIT)
        else:
            await self.refresh()

    async def refresh(self) -> None:
        """Learn the offsets as they are now. Callers that wait together share one answer."""
        asked = time.monotonic()
        async with self._lock:
            if self._began > asked:
                return
            await asyncio.sleep(self._began + _SPACING - time.monotonic())
            began, at, topology = time.monotonic(), now(), self.topology
            positions = await topology.positions(self.cluster)
            self.ends, self._readable_ends = await asyncio.gather(
                self.cluster.high_watermarks(positions), self.cluster.ends(topology.partitions(*INPUTS))
            )
            for partition, position in positions.items():
                self.advance(partition, position)
            for role in INPUTS:
                self._mark(role, at, {p: self.ends[p] for p in topology.partitions(role)})
            self._began = began

    async def inspect(self) -> None:
        """Notice topics that were deleted, recreated or grown, and how much of the log has expired."""
        topology = await Topology.read(self.cluster, self.topology.topics)
        if topology.counts["log"] != self.topology.counts["log"]:
            raise topology.grown()
        # Outputs keep the counts that were pinned, so that no tenant changes partition.
        self.topology = Topology(
            topology.topics, self.topology.counts | {role: topology.counts[role] for role in INPUTS}
        )
        await self.refresh()
        self.log_starts = await self.cluster.starts(topology.partitions("log"))
        # The state topic has no committed offsets to lose, and the next snapshot would count on its chunks.
        ends = await self.cluster.ends(topology.partitions("state"))
        if any(ends[partition] < end for partition, end in self._state_ends.items()):
            raise TopicError(
                f"{topology.topics.name('state')} was recreated; start again to rebuild from the log"
            )
        self._state_ends = ends

    def _mark(self, role: Role, at: int, ends: dict[Partition, int]) -> None:
        """Note where the topic ends now. That time becomes its watermark once the group has read so far."""
        for marked, goal in (self._marks.setdefault(role, (at, ends)), (at, ends)):
            if all(self.positions[partition] >= end for partition, end in goal.items()):
                self.watermarks[role] = marked
                self._marks[role] = at, ends
