"""`run.json`: what a replay read and was told, so that it can be repeated."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import msgspec

from worker import tables
from worker.errors import OddsmithError
from worker.recording.folder import INDEX
from worker.replay import dump
from worker.replay.backtest import Backtest
from worker.settings import EngineSettings, Settings
from worker.settings.input import InputSettings
from worker.settings.section import Section
from worker.settings.worker import TopicSettings
from worker.tables.parts import parts_in
from worker.wire.usage import require_declared

RUN = "run.json"
_AGAIN = "Put it back, or run the replay again"


class RunError(OddsmithError):
    pass


class Source(Section, frozen=True):
    """A file, a folder of parts or a recording, as it was."""

    name: str
    path: str
    relative: str
    """From the replay's folder, for when both have moved."""
    size: int | None = None
    digest: str | None = None
    """Neither is known of a pipe, which can be read only once, or of a recording, which grows."""

    @classmethod
    def of(cls, path: Path, folder: Path) -> Self:
        # A link keeps its own name, which says the file's format and its turn to be read.
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        name, whole, relative = (
            os.fsencode(each).decode(errors="replace")
            for each in (path.name, path, os.path.relpath(path, folder.resolve()))
        )
        size, digest = _fingerprint(path) or (None, None)
        return cls(name=name, path=whole, relative=relative, size=size, digest=digest)

    def is_at(self, path: Path) -> bool:
        return _fingerprint(path) == (self.size, self.digest)

    def places(self, folder: Path) -> list[Path]:
        """Where there is something that may be it."""
        tried = dict.fromkeys([Path(os.path.normpath(folder.resolve() / self.relative)), Path(self.path)])
        if found := [path for path in tried if path.exists()]:
            return found
        raise RunError(
            f"the replay read {self.name}, which is not at {' or '.join(map(str, tried))}. {_AGAIN}"
        )

    def find(self, folder: Path) -> Path:
        """The file with the bytes that it had."""
        if self.digest is None:
            raise RunError(f"the replay read {self.path}, a pipe. Save its data to a file, and replay that")
        if found := next(filter(self.is_at, places := self.places(folder)), None):
            return found
        raise RunError(f"{places[0]} has changed since the replay read it. {_AGAIN}")


class Change(Section, frozen=True):
    """What a what-if ran under, in place of one version of a recording's settings."""

    recorded: EngineSettings
    replayed: EngineSettings


class Run(Section, frozen=True):
    """It names the sections of settings that it keeps, so that a login to Kafka is never among them."""

    version: Literal[1] = 1
    files: tuple[Source, ...] = ()
    judgments: tuple[Source, ...] = ()
    recording: str | None = None
    simulated: bool = False

    settings: EngineSettings | None = None
    input: InputSettings = InputSettings()
    topics: TopicSettings = TopicSettings()
    labels: str | None = None
    label_time: str | None = None
    backtest: Backtest | None = None

    recording_at: Source | None = None
    changes: tuple[Change, ...] = ()

    tables: tuple[Source, ...] = ()
    """Those that it wrote. A later replay deletes no others."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            return cls.from_dict(msgspec.json.decode((folder / RUN).read_bytes()))
        except FileNotFoundError:
            raise RunError(
                f"{folder} has no {RUN} to say what its replay read: the replay did not finish, or was run "
                "from Python or by a release before this one. Run `oddsmith replay` again"
            ) from None
        except msgspec.DecodeError as error:
            raise RunError(f"{folder / RUN} is damaged or from a newer release: {error}") from None

    def repeated(self) -> Settings:
        """The settings of a replay of files."""
        engine = msgspec.structs.asdict(self.settings or EngineSettings())
        return Settings(**engine, input=self.input, topics=self.topics)


def read(
    paths: Sequence[Path],
    judgments: Sequence[Path],
    settings: Settings,
    labels: str | None,
    label_time: str | None,
    spool: tables.Spool,
) -> tuple[tables.Dataset, tables.Dataset | None]:
    """The transactions and any judgments, from tables or from dumps.

    Tables go to the `spool` unless there are judgments or labels, which may be of any row.
    """
    require_declared(settings.input, settings)
    if any(map(dump.recognise, both := [*paths, *judgments])):
        return dump.read(both, settings)
    own = None if labels or judgments else spool
    return (
        tables.read(paths, settings.input, settings, labels=labels, label_time=label_time, spool=own),
        tables.read(judgments, settings.input, settings, judgments=True) if judgments else None,
    )


def is_recording(path: Path) -> bool:
    return (path / INDEX).exists()


def _fingerprint(path: Path) -> tuple[int, str] | None:
    if path.is_file():
        with path.open("rb") as file:
            return path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest()
    if not path.is_dir() or is_recording(path):
        return None
    # A part's path counts too, since it may hold columns.
    parts = {part.relative_to(path).as_posix(): _fingerprint(part) for part in parts_in(path)}
    return sum(own[0] for own in parts.values() if own), hashlib.sha256(ascii(parts).encode()).hexdigest()
