"""A recording's files, and reading them."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cramjam
import msgspec
import xxhash

from worker.engine import snapshot
from worker.engine.core import Engine
from worker.errors import OddsmithError
from worker.recording.index import FORMAT, Checkpoint, Index, Kind

INDEX = "recording.json"

_HEADER = struct.Struct("<qIQ")
"""Before each log entry: its offset, its compressed size and a checksum."""


class RecordingError(OddsmithError):
    pass


class _Versioned(msgspec.Struct):
    version: int


def frame(offset: int, entry: bytes) -> bytes:
    packed = bytes(cramjam.zstd.compress(entry, level=1))
    return _HEADER.pack(offset, len(packed), xxhash.xxh3_64_intdigest(packed, offset)) + packed


@dataclass
class Recording:
    path: Path
    index: Index

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            text = (path / INDEX).read_bytes()
            if (version := msgspec.json.decode(text, type=_Versioned).version) != FORMAT:
                raise RecordingError(
                    f"{path} has format {version} and this release reads {FORMAT}; upgrade oddsmith"
                )
            return cls(path, msgspec.json.decode(text, type=Index))
        except FileNotFoundError:
            raise RecordingError(
                f"{path} is not a recording: it has no {INDEX}. `oddsmith record` makes one"
            ) from None
        except msgspec.DecodeError as error:
            raise RecordingError(f"{path / INDEX} is damaged: {error}") from None

    @property
    def transactions(self) -> int:
        return sum(log.transactions for log in self.index.logs)

    def log_file(self, number: int) -> Path:
        return self.path / "log" / f"{number}.entries"

    def checkpoint_file(self, number: int, checkpoint: Checkpoint) -> Path:
        return self.path / "checkpoints" / f"{number}-{checkpoint.start}-{checkpoint.engine}.msgpack"

    def output_file(self, kind: Kind, partition: int, number: int) -> Path:
        """What a partition of an output topic holds of the tenants of log partition `number`."""
        return self.path / kind / f"{partition}-{number}.jsonl"

    def entries(self, number: int, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
        """A log partition's offsets and encoded entries, from offset `start` up to `stop`."""
        path, size = self.log_file(number), self.index.logs[number].size
        if not size:
            return
        with path.open("rb") as file:
            while (at := file.tell()) < size:
                offset, length, checksum = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
                packed = file.read(min(length, size - at))
                if xxhash.xxh3_64_intdigest(packed, offset) != checksum:
                    raise RecordingError(f"{path} is damaged or cut short at byte {at}")
                if offset >= stop:
                    return
                if offset >= start:
                    yield offset, bytes(cramjam.zstd.decompress(packed))

    def restore(self, number: int, checkpoint: Checkpoint) -> Engine:
        path = self.checkpoint_file(number, checkpoint)
        try:
            return snapshot.restore(
                *msgspec.msgpack.decode(path.read_bytes(), type=tuple[bytes, dict[str, bytes]])
            )
        except (msgspec.DecodeError, snapshot.SnapshotError) as error:
            raise RecordingError(f"{path} cannot be restored: {error}") from None
