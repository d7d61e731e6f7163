"""One decision of a replay's folder, explained by repeating the replay as far as it."""

import re
from contextlib import closing
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import msgspec
import orjson

from worker.recording.folder import INDEX, Recording
from worker.replay import explain, files, run
from worker.replay.recorded import override_of
from worker.replay.run import Run, RunError
from worker.tables import Spool
from worker.wire.outgoing import Rejected


def is_replay(folder: Path) -> bool:
    return (folder / "decisions.jsonl").exists() and not (folder / INDEX).exists()


def explained(folder: Path, tenant: str, transaction: str) -> dict[str, Any]:
    """The first decision under this id, recomputed."""
    ran = Run.open(folder)
    with (folder / "decisions.jsonl").open("rb") as lines:
        written = next(explain.decisions_on(lines, tenant, transaction), None)
    if written is None:
        raise RunError(
            f"{folder} has no decision on id {transaction!r} of tenant {tenant!r}"
            + _rejection(folder, tenant, transaction)
        )
    if ran.recording_at:
        recording = Recording.open(ran.recording_at.places(folder)[0])
        found = explain.search(recording, tenant, transaction, override_of(ran.changes))
    else:
        found = _search(ran, folder, tenant, transaction)
    same = found.line == written
    return found.explained(same, None, None if same else orjson.loads(written)) | {
        "replay": ran.recording or ", ".join(each.name for each in ran.files + ran.judgments)
    }


def _search(ran: Run, folder: Path, tenant: str, transaction: str) -> explain.Found:
    paths, judgments = ([each.find(folder) for each in own] for own in (ran.files, ran.judgments))
    settings = ran.repeated()
    # The folder may be one that this user can only read.
    with closing(Spool(Path(gettempdir()))) as spool:
        dataset, judged = run.read(paths, judgments, settings, ran.labels, ran.label_time, spool)
        driver, judge = files.prepare(dataset, settings, judged, ran.backtest)
        driver.engine.watch.add((tenant, transaction))
        for outputs in files.stream(dataset, driver, judge):
            if found := explain.Found.among(outputs, driver.engine):
                return found
    raise RunError(
        f"repeating the replay gave no decision on id {transaction!r}; run `oddsmith replay` again"
    )


def _rejection(folder: Path, tenant: str, transaction: str) -> str:
    """A rejected row has no id but what its text shows."""
    whole = re.compile(rf"(?<![\w.:-]){re.escape(transaction)}(?![\w.:-])")
    with (folder / "rejected.jsonl").open("rb") as lines:
        for each in map(msgspec.json.Decoder(Rejected).decode, lines):
            if each.tenant in (tenant, None) and whole.search(each.input or ""):
                return (
                    f". A row that has that id in it was rejected as {each.reason} "
                    f"({each.source}, at {each.offset}): {each.message}"
                )
    return ""
