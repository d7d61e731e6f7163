"""Which stretches of a recorded log can be applied again, and the engine at the start of each."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from worker.engine import entries
from worker.engine.core import Engine
from worker.engine.entries import ENGINE_VERSION, Entry, Genesis, LogError, Refit
from worker.recording.folder import Recording, RecordingError
from worker.recording.index import Checkpoint, Log

EXPIRED = "expired before being recorded"
NO_CHECKPOINT = "no checkpoint to start from"


class Span(NamedTuple):
    """The offsets from `start` up to `stop` of one log partition."""

    partition: int
    start: int
    stop: int
    obstacle: str | None = None
    """Why this release cannot apply it."""
    checkpoint: Checkpoint | None = None
    """Where its state comes from, unless it begins with the genesis."""
    older: int | None = None
    """The older engine version that applied it. This one can score it again, but not to the same bytes."""

    def __str__(self) -> str:
        return f"log partition {self.partition}, offsets {self.start} to {self.stop - 1}"


class Stretch(NamedTuple):
    """Offsets that are recorded without a gap, and that one engine version applied."""

    start: int
    stop: int
    engine: int | None
    checkpoint: Checkpoint | None


def stretches(log: Log) -> Iterator[Stretch]:
    versions = sorted(log.versions.items())
    changes = {since for (_, old), (since, new) in pairwise(versions) if new != old} | set(log.upgrades)
    edges = {0, log.stop} | {edge for gap in log.gaps for edge in (gap.start, gap.stop)} | changes
    for start, stop in pairwise(sorted(edge for edge in edges if edge <= log.stop)):
        if not any(gap.start <= start < gap.stop for gap in log.gaps):
            known = [engine for since, engine in versions if since < stop]
            kept = min((each for each in log.checkpoints if start <= each.start < stop), default=None)
            yield Stretch(start, stop, known[-1] if known else None, kept)


def spans(recording: Recording) -> Iterator[Span]:
    """Every offset of every log partition, in order."""
    for number, log in enumerate(recording.index.logs):
        found = [Span(number, gap.start, gap.stop, EXPIRED) for gap in log.gaps]
        for start, stop, engine, checkpoint in stretches(log):
            older = engine if engine != ENGINE_VERSION else None
            if engine and engine > ENGINE_VERSION:
                found.append(Span(number, start, stop, needs(engine)))
            elif start == 0:
                found.append(Span(number, start, stop, older=older))
            else:
                whole = min(checkpoint.whole, stop) if checkpoint else stop
                found += [
                    Span(number, start, whole, NO_CHECKPOINT),
                    Span(number, whole, stop, None, checkpoint, older),
                ]
        yield from sorted((span for span in found if span.start < span.stop), key=lambda span: span.start)


def needs(engine: int) -> str:
    return f"needs engine version {engine}, and this release has {ENGINE_VERSION}"


def exact(recording: Recording) -> Iterator[Span]:
    """The spans, with an obstacle on each whose published bytes this release cannot give."""
    return (span._replace(obstacle=needs(span.older)) if span.older else span for span in spans(recording))


def scorable(recording: Recording) -> list[Span]:
    """The spans, where an older engine's runs on over what lacks a checkpoint after an upgrade."""
    found: list[Span] = []
    for span in spans(recording):
        if span.obstacle == NO_CHECKPOINT and found and found[-1].older and found[-1].stop == span.start:
            span = found.pop()._replace(stop=span.stop)
        found.append(span)
    return found


def published(recording: Recording) -> Iterator[Span]:
    """The scorable spans, as far as the workers had applied them."""
    for span in scorable(recording):
        if span.start < (applied := recording.index.logs[span.partition].applied):
            yield span._replace(stop=min(span.stop, applied))


def begin(recording: Recording, span: Span) -> tuple[Engine, Iterator[tuple[int, Entry]]]:
    """The engine as it stood before a span, and the span's entries."""

    def decoded(start: int, stop: int) -> Iterator[tuple[int, Entry]]:
        for offset, value in recording.entries(span.partition, start, stop):
            yield offset, entries.read(offset, value, recording.index.logs[span.partition].skips)

    if span.checkpoint:
        engine = recording.restore(span.partition, span.checkpoint)
        for offset, entry in decoded(span.checkpoint.start, span.start):
            if not (span.older and isinstance(entry, Refit)):
                engine.apply(offset, entry, silent=True)
        engine.ahead.clear()
    else:
        _, first = next(decoded(0, recording.index.logs[span.partition].stop), (0, None))
        if not isinstance(first, Genesis):
            raise LogError(f"log partition {span.partition} does not begin with a genesis")
        engine = Engine(first)
    return engine, decoded(span.start, span.stop)


def nothing(recording: Recording, tried: Iterable[Span], lack: str) -> RecordingError:
    """An error that says what a recording lacks, and which of its spans were out of reach."""
    obstacles = [f"\n  {span}: {span.obstacle}" for span in tried if span.obstacle]
    return RecordingError(f"{recording.path} {lack}" + "".join(obstacles))
