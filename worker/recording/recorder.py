"""Adding to a recording. Files only grow, and one rename of the index makes a whole run count."""

import fcntl
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from worker.engine import entries, snapshot
from worker.engine.entries import Configure, Genesis, LogError, NewerLog, Skip, Transactions, Upgrade
from worker.engine.snapshot import SnapshotError
from worker.numeric.hashing import derive
from worker.recording.folder import INDEX, Recording, RecordingError, frame
from worker.recording.index import FORMAT, KINDS, Checkpoint, Gap, Index, Kind, Log, Output
from worker.recording.spans import Stretch, stretches


class Recorder:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.index = recording, recording.index
        self.added = dict.fromkeys(("log entries", *KINDS), 0)
        self.notes: list[str] = []
        self._written: set[Path] = set()

    def output(self, kind: Kind, partition: int) -> Output:
        outputs = self.index.outputs[kind]
        outputs += [Output() for _ in range(len(outputs), partition + 1)]
        return outputs[partition]

    def resume(self, name: str, part: Log | Output, start: int, stop: int) -> int:
        """Where to read on in a partition that holds the offsets from `start` up to `stop`."""
        if stop < part.stop:
            raise RecordingError(
                f"{name} ends at offset {stop}, before the recorded {part.stop}: it was recreated or cut "
                "short. Record to a new folder"
            )
        if start > part.stop:
            part.gaps.append(Gap(part.stop, start, dict(part.sizes) if isinstance(part, Output) else {}))
            self.notes.append(f"offsets {part.stop} to {start - 1} of {name} expired before being recorded")
        start, part.stop = max(start, part.stop), max(start, stop)
        return start

    def add_entries(self, number: int, offsets: Sequence[int], values: Sequence[bytes]) -> None:
        log = self.index.logs[number]
        for value in values:
            try:
                entry = entries.decode(value)
            except NewerLog:
                raise
            except LogError:  # it is kept as it is, and may have been skipped
                continue
            match entry:
                case Skip():
                    log.skips.append(entry.offset)
                case Transactions():
                    log.transactions += len(entry.batch)
                case Genesis() if not (log.versions or log.gaps):
                    log.versions[0] = entry.engine
                    self._note_settings(entry.settings)
                case Configure():
                    self._note_settings(entry.settings)
                case Upgrade():
                    log.versions[entry.since] = entry.engine
                    log.upgrades.append(entry.since)
        log.size = self._append(
            self.recording.log_file(number), log.size, b"".join(map(frame, offsets, values))
        )
        self.added["log entries"] += len(values)

    def add_messages(self, kind: Kind, partition: int, number: int, values: Sequence[bytes | None]) -> None:
        """Add what a partition of an output topic holds of the tenants of log partition `number`."""
        # Neither a tombstone nor a newline is oddsmith's. Each stays one line, for verify to find.
        lines = b"".join([(value or b"null").replace(b"\n", b"\r") + b"\n" for value in values])
        sizes = self.output(kind, partition).sizes
        path = self.recording.output_file(kind, partition, number)
        sizes[number] = self._append(path, sizes.get(number, 0), lines)
        self.added[kind] += len(values)

    def lacking(self, number: int) -> list[Stretch]:
        """The stretches of a log partition that have nothing to start from."""
        return [each for each in stretches(self.index.logs[number]) if each.start and not each.checkpoint]

    def add_checkpoints(
        self, number: int, manifests: Mapping[tuple[int, int], bytes], chunks: Mapping[str, bytes]
    ) -> None:
        """Keep the earliest readable snapshot in each such stretch. Keys are (log start, engine version)."""
        for stretch in self.lacking(number):
            # At an upgrade two engines have a snapshot of one offset, and the newer applies what follows.
            for start, engine in sorted(manifests, key=lambda key: (key[0], -key[1])):
                if stretch.start <= start < stretch.stop:
                    try:
                        self._keep(number, start, manifests[start, engine], chunks)
                        break
                    except SnapshotError as error:
                        self.notes.append(f"at offset {start} of log partition {number}, {error}")

    def commit(self) -> None:
        path = self.recording.path
        draft = path / f"{INDEX}.new"
        self._append(draft, 0, msgspec.json.format(msgspec.json.encode(self.index)) + b"\n")
        for written in self._written | {each.parent for each in self._written}:
            _sync(written)
        draft.replace(path / INDEX)
        _sync(path)
        self._written.clear()

    def _keep(self, number: int, start: int, manifest: bytes, chunks: Mapping[str, bytes]) -> None:
        described, log = snapshot.describe(manifest), self.index.logs[number]
        names = snapshot.names(manifest, chunks)
        if not names <= chunks.keys():
            raise SnapshotError("damaged", "some of its chunks are missing")
        checkpoint = Checkpoint(start, described.engine, max(start, described.settled + 1))
        stored = msgspec.msgpack.encode((manifest, {name: chunks[name] for name in sorted(names)}))
        self._append(self.recording.checkpoint_file(number, checkpoint), 0, stored)
        self._note_settings(snapshot.origin(manifest, chunks)[1])
        log.checkpoints.append(checkpoint)
        log.versions.setdefault(start, checkpoint.engine)

    def _note_settings(self, settings: dict[str, Any]) -> None:
        if settings not in self.index.settings:
            self.index.settings.append(settings)

    def _append(self, path: Path, size: int, data: bytes) -> int:
        """Write after the first `size` bytes, over whatever an interrupted run left. Gives the new size."""
        path.parent.mkdir(0o700, exist_ok=True)
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if file.tell() < size:
                raise RecordingError(f"{path} is shorter than {INDEX} says; record to a new folder")
            file.truncate(size)
            file.write(data)
        self._written.add(path)
        return size + len(data)


@contextmanager
def recording_to(path: Path, genesis: Genesis) -> Iterator[Recorder]:
    """A new recording, or an earlier one of the same deployment. An error leaves it as it was."""
    deployment = derive(genesis.secret, "recording").hex()
    path.mkdir(0o700, parents=True, exist_ok=True)
    with _opened(path) as folder:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RecordingError(f"another `oddsmith record` is writing to {path}") from None
        fresh = not (path / INDEX).exists()
        if fresh and any(each.name != f"{INDEX}.new" for each in path.iterdir()):
            raise RecordingError(f"{path} holds other files; record to a new or empty folder")
        logs = [Log() for _ in range(genesis.partitions)]
        empty = Index(FORMAT, deployment, logs, {kind: [] for kind in KINDS})
        recorder = Recorder(Recording(path, empty) if fresh else Recording.open(path))
        if recorder.index.deployment != deployment:
            raise RecordingError(f"{path} is a recording of another deployment; record to a new folder")
        path.chmod(0o700)
        if fresh:
            recorder.commit()
        yield recorder
        recorder.commit()


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)
