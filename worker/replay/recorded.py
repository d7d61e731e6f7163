"""A recording's log through the engine: as it was, or under other settings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from worker.engine.core import Engine
from worker.engine.entries import ENGINE_VERSION, Configure, Entry, Refit
from worker.engine.outputs import Outputs
from worker.recording import spans
from worker.recording.folder import Recording
from worker.replay.output import Folder
from worker.replay.run import Change, Run, Source
from worker.replay.tabulate import Format
from worker.scorer.driver import Driver
from worker.settings import EngineSettings

Override = Callable[[dict[str, Any]], EngineSettings]
"""What to run under in place of some of the log's settings."""


def replay(
    recording: Recording,
    out: Path,
    override: Override = EngineSettings.from_dict,
    progress: Callable[[int], object] = lambda rows: None,
    form: Format | None = None,
) -> dict[str, Any]:
    """Write the outputs, a log partition after another. Gives the summary."""
    pairs = (
        Change(recorded=EngineSettings.from_dict(own), replayed=override(own))
        for own in recording.index.settings
    )
    changed = tuple(pair for pair in pairs if pair.recorded.differences(pair.replayed))
    changes = {
        key: {"recorded": old, "replayed": new}
        for pair in changed
        for key, (old, new) in pair.recorded.differences(pair.replayed).items()
    }
    published = list(spans.published(recording))
    if all(span.obstacle for span in published):
        raise spans.nothing(recording, published, "has nothing to replay")
    listed = [
        {
            "partition": s.partition,
            "start": s.start,
            "stop": s.stop,
            "skipped": s.obstacle,
            "older_engine": s.older,
        }
        for s in published
    ]
    tenants: dict[str, Any] = {}
    source = Source.of(recording.path, out)
    with Folder(out, Run(recording=source.name, recording_at=source, changes=changed), form) as folder:
        for span in (span for span in published if not span.obstacle):
            engine, entries = spans.begin(recording, span)
            for _, outputs in applied(engine, entries, override if changes or span.older else None):
                folder.write(outputs)
                progress(len(outputs.scored.batch) if outputs.scored else 0)
            tenants |= {status.tenant: msgspec.to_builtins(status) for status in engine.status()}
        return folder.summarise(
            settings=engine.settings.to_dict(),
            tenants=dict(sorted(tenants.items())),
            backtest=None,
            recording={"changes": changes, "spans": listed},
        )


def override_of(changes: Sequence[Change]) -> Override | None:
    """That of the what-if that made these changes, if it made any."""

    def override(values: dict[str, Any]) -> EngineSettings:
        own = EngineSettings.from_dict(values)
        return next((each.replayed for each in changes if not each.recorded.differences(own)), own)

    return override if changes else None


def remarks(summary: dict[str, Any]) -> Iterator[str]:
    """What a person should know of a recording's replay, besides its counts."""
    changes = summary["recording"]["changes"]
    if changes:
        yield "What if, with every refit computed again:"
        yield from (f"  {key}: {pair['recorded']} -> {pair['replayed']}" for key, pair in changes.items())
    elif not any(span["older_engine"] for span in summary["recording"]["spans"]):
        yield "No engine setting differs from the recording's, so these are the published decisions."
    for span in summary["recording"]["spans"]:
        named = spans.Span(span["partition"], span["start"], span["stop"])
        if span["skipped"]:
            yield f"Left out {named}: {span['skipped']}"
        elif span["older_engine"]:
            yield f"Scored again {named}: {rescored(span['older_engine'])}"


def rescored(older: int) -> str:
    return (
        f"engine version {older} decided this and version {ENGINE_VERSION} has gone over it with its own "
        "refits, so the results may differ from those published."
    )


def applied(
    engine: Engine, entries: Iterable[tuple[int, Entry]], override: Override | None
) -> Iterator[tuple[int, Outputs]]:
    """Each entry's offset with its outputs. With an `override`, refits are computed again."""
    if override is None:
        yield from ((offset, engine.apply(offset, entry)) for offset, entry in entries)
        return
    driver = Driver(engine)
    for offset, entry in chain([(engine.offset, Configure(engine.settings.to_dict()))], entries):
        if isinstance(entry, Configure):
            entry = Configure(override(entry.settings).to_dict())
        # A logged refit was made from the scores and reviews of the log's own engine and settings.
        if not isinstance(entry, Refit):
            yield from ((offset, outputs) for outputs in driver.apply(entry))
