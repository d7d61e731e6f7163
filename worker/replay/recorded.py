"""A recording's log through the engine: as it was, or under other settings."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from worker.engine.core import Engine
from worker.engine.entries import Configure, Entry, Refit, Transactions
from worker.engine.scoring.buffer import Outputs
from worker.recording import spans
from worker.recording.folder import Recording
from worker.refit.run import refit
from worker.replay.output import Folder
from worker.settings import EngineSettings

Override = Callable[[dict[str, Any]], EngineSettings]
"""What to run under in place of some of the log's settings."""


def replay(
    recording: Recording,
    out: Path,
    override: Override = EngineSettings.from_dict,
    progress: Callable[[int], object] = lambda rows: None,
) -> dict[str, Any]:
    """Write the outputs, a log partition after another. Gives the summary."""
    changes = {
        key: {"recorded": old, "replayed": new}
        for own in recording.index.settings
        for key, (old, new) in EngineSettings.from_dict(own).differences(override(own)).items()
    }
    published = list(spans.published(recording))
    if all(span.obstacle for span in published):
        raise spans.nothing(recording, "has nothing to replay")
    tenants: dict[str, Any] = {}
    with Folder(out) as folder:
        for span in (span for span in published if not span.obstacle):
            engine, entries = spans.begin(recording, span)
            if changes:
                engine.apply(engine.offset, Configure(override(engine.settings.to_dict()).to_dict()))
            for offset, entry in entries:
                made = _what_if(engine, offset, entry, override) if changes else [engine.apply(offset, entry)]
                for outputs in made:
                    folder.write(outputs)
                progress(len(entry.batch) if isinstance(entry, Transactions) else 0)
            tenants |= {status.tenant: msgspec.to_builtins(status) for status in engine.status()}
    listed = [
        {"partition": s.partition, "start": s.start, "stop": s.stop, "skipped": s.obstacle} for s in published
    ]
    return folder.summarise(
        settings=engine.settings.to_dict(),
        tenants=dict(sorted(tenants.items())),
        backtest=None,
        recording={"changes": changes, "spans": listed},
    )


def remarks(summary: dict[str, Any]) -> Iterator[str]:
    """What a person should know of a recording's replay, besides its counts."""
    changes = summary["recording"]["changes"]
    if changes:
        yield "What if, with every refit computed again:"
        yield from (f"  {key}: {pair['recorded']} -> {pair['replayed']}" for key, pair in changes.items())
    else:
        yield "No engine setting differs from the recording's, so these are the published decisions."
    for span in summary["recording"]["spans"]:
        if span["skipped"]:
            yield f"Left out {spans.Span(span['partition'], span['start'], span['stop'])}: {span['skipped']}"


def _what_if(engine: Engine, offset: int, entry: Entry, override: Override) -> Iterator[Outputs]:
    if isinstance(entry, Configure):
        entry = Configure(override(entry.settings).to_dict())
    # A logged refit was made from the scores and reviews of the log's own settings.
    if not isinstance(entry, Refit):
        yield (outputs := engine.apply(offset, entry))
        for tenant in outputs.due:
            yield engine.apply(offset, refit(engine.evidence(tenant)))
