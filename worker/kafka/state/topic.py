"""The state topic: one log partition's snapshots, in the partition of the same number.

1/chunk/<name>                       a piece of a snapshot, named by its contents
1/snapshot/<log start>/<engine>     a manifest that the next one replaces
1/checkpoint/<log start>/<engine>   a manifest that is kept, so that a replay can start from it
1/skip/<log offset>                 an entry that is not to be applied
1/bookmark                          a copy of the group's offsets
1/status                            where the tenants stand
1/width/<topic>                     how many of an output's partitions are used; in partition 0 only
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from worker.kafka.client.cluster import Cluster, Partition
from worker.kafka.client.reader import PartitionReader, Record
from worker.kafka.errors import TopicError

KEY_FORMAT = 1

BOOKMARK_KEY = b"%d/bookmark" % KEY_FORMAT
STATUS_KEY = b"%d/status" % KEY_FORMAT
_WIDTH = b"%d/width/" % KEY_FORMAT
_CHUNK = b"%d/chunk/" % KEY_FORMAT
_SKIP = re.compile(rb"%d/skip/(\d+)" % KEY_FORMAT)
_MANIFEST = re.compile(rb"%d/(snapshot|checkpoint)/(\d+)/(\d+)" % KEY_FORMAT)


class ManifestKey(NamedTuple):
    """Names a manifest. Later ones sort last."""

    start: int
    """The log offset from which a restore reads."""
    engine: int
    checkpoint: bool

    @property
    def encoded(self) -> bytes:
        kind = "checkpoint" if self.checkpoint else "snapshot"
        return f"{KEY_FORMAT}/{kind}/{self.start}/{self.engine}".encode()


def chunk_key(name: str) -> bytes:
    return _CHUNK + name.encode()


def skip_key(offset: int) -> bytes:
    return b"%d/skip/%d" % (KEY_FORMAT, offset)


def width_key(topic: str) -> bytes:
    return _WIDTH + topic.encode()


@dataclass(repr=False)  # its chunks are large, and hold the secret
class Stored:
    """What a partition of the state topic holds."""

    manifests: dict[ManifestKey, bytes] = field(default_factory=dict)
    times: dict[ManifestKey, int] = field(default_factory=dict)
    chunks: dict[str, bytes] = field(default_factory=dict)
    skips: set[int] = field(default_factory=set)
    bookmark: Record | None = None
    _unknown: set[bytes] = field(default_factory=set)

    @property
    def latest(self) -> ManifestKey | None:
        return max(self.manifests, default=None)

    @classmethod
    async def read(cls, cluster: Cluster, source: Partition, beat: Callable[[], None] = lambda: None) -> Self:
        stored = cls()
        start, end = (await cluster.starts([source]))[source], (await cluster.ends([source]))[source]
        async for records in PartitionReader(cluster, source, start).until(end):
            for record in records.items:
                if record.key == BOOKMARK_KEY:
                    stored.bookmark = record if record.value else None
                elif record.key != STATUS_KEY:
                    stored._put(record.key or b"", record.value, record.timestamp * 1000)
            beat()
        if stored._unknown:
            raise TopicError(
                f"{source} is refused (unknown_version): it holds a key that is not of format {KEY_FORMAT}. "
                "Upgrade oddsmith, or point topics.state at a topic of its own"
            )
        return stored

    def _put(self, key: bytes, value: bytes | None, at: int) -> None:
        if key.startswith(_CHUNK):
            name = key.removeprefix(_CHUNK).decode(errors="replace")
            if value is None:
                self.chunks.pop(name, None)
            else:
                self.chunks[name] = value
        elif match := _MANIFEST.fullmatch(key):
            named = ManifestKey(int(match[2]), int(match[3]), match[1] == b"checkpoint")
            if value is None:
                self.manifests.pop(named, None)
            else:
                self.manifests[named], self.times[named] = value, at
        elif match := _SKIP.fullmatch(key):
            self.skips.add(int(match[1]))
        elif value is None or key.startswith(_WIDTH):
            self._unknown.discard(key)
        else:
            self._unknown.add(key)
