"""One decision, with all that went into it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import msgspec
import orjson

from worker.engine.core import Engine
from worker.engine.outputs import Outputs
from worker.recording import spans
from worker.recording.cursor import cursors
from worker.recording.folder import Recording
from worker.recording.spans import Span
from worker.replay.recorded import Override, applied, rescored
from worker.settings import EngineSettings
from worker.settings.section import flatten
from worker.wire.json_column import JsonColumn

_PUBLISHED = {
    True: "The recording has this decision as published, byte for byte.",
    False: "The recording does NOT have this decision as published; `oddsmith verify` says why.",
}
_WRITTEN = {
    True: "The folder has this decision, byte for byte.",
    False: "The folder does NOT have this decision: it was edited, or another release or machine wrote it.",
}


class Found(NamedTuple):
    """A watched transaction's decision, with what the engine noted and, in a recording, where it was."""

    line: bytes
    watched: dict[str, Any]
    log: dict[str, int] | None = None
    older: int | None = None

    @classmethod
    def among(cls, outputs: Outputs, engine: Engine) -> Self | None:
        if engine.watched and (decisions := outputs.decisions):
            (watched,) = engine.watch
            return cls(next(decisions_on(decisions.lines.data.split(b"\n"), *watched)), engine.watched[0])
        return None

    def explained(self, published: bool, older: int | None, instead: dict[str, Any] | None) -> dict[str, Any]:
        return {
            "replay": None,
            "log": self.log,
            "published": published,
            "older_engine": older,
            "as_published": instead,
            "decision": orjson.loads(self.line),
            **self.watched,
        }


def explain(recording: Recording, tenant: str, transaction: str) -> dict[str, Any]:
    """The first decision under this id, recomputed."""
    found = search(recording, tenant, transaction)
    assert found.log
    own = cursors(recording, "decisions", found.log["partition"])
    twins = list(decisions_on((each for cursor in own for each in cursor.lines(0)), tenant, transaction))
    instead = orjson.loads(twins[0]) if twins and found.older else None
    return found.explained(found.line in twins, found.older, instead)


def search(recording: Recording, tenant: str, transaction: str, override: Override | None = None) -> Found:
    for span in (tried := spans.scorable(recording)):
        if not span.obstacle and (found := _search(recording, span, tenant, transaction, override)):
            return found
    raise spans.nothing(recording, tried, f"has no decision on id {transaction!r} of tenant {tenant!r}")


def decisions_on(decisions: Iterable[bytes], tenant: str, transaction: str) -> Iterator[bytes]:
    opening = orjson.dumps({"tenant": tenant, "id": transaction})[:-1] + b","
    return (line.removesuffix(b"\n") for line in decisions if line.startswith(opening))


def lines(explained: dict[str, Any]) -> Iterator[str]:
    """An explanation for a person. Values are JSON, so no message's text can steer the terminal."""
    place, decision, fit = explained["log"], explained["decision"], explained["fit"]
    if replay := explained["replay"]:
        yield f"Recomputed by repeating the replay of {orjson.dumps(replay).decode()}."
    if place:
        yield f"Recomputed from offset {place['offset']} of log partition {place['partition']}."
    if older := explained["older_engine"]:
        yield f"Scored again: {rescored(older)}"
    else:
        yield (_WRITTEN if replay else _PUBLISHED)[explained["published"]]
    if instead := explained["as_published"]:
        yield from _decision("Decision in the folder" if replay else "Decision as published", instead)
    yield from _decision("Decision", decision)
    if standing := explained["standing"]:
        yield f"\nWhy it was no alert\n  {standing['text']}"
        yield from _shares("What held it down", standing["held_down"])
    yield from _section("Transaction", flatten(explained["transaction"]))
    yield "\nFeatures"
    width = max(map(len, explained["features"]))
    for name, feature in explained["features"].items():
        value = "null" if feature["value"] is None else format(feature["value"], ".6g")
        yield f"  {name:<{width}}  {value:>11}  {feature['text']}"
    if fit:
        brief = {name: value for name, value in flatten(fit).items() if not isinstance(value, list | None)}
        yield from _section("Fit (--json has its tables)", brief)
    else:
        yield "\nFit\n  None was in force."
    yield from _section("Settings", flatten(explained["settings"]))


def _search(
    recording: Recording, span: Span, tenant: str, transaction: str, override: Override | None
) -> Found | None:
    # Finding the names among the bytes is much quicker than applying a partition that lacks them.
    quoted, name = JsonColumn.of([transaction]).data, tenant.encode()
    stored = recording.entries(span.partition, span.start, span.stop)
    suspects = {offset for offset, value in stored if quoted in value and name in value}
    if not suspects:
        return None
    engine, entries = spans.begin(recording, span._replace(stop=max(suspects) + 1))
    engine.watch.add((tenant, transaction))
    override = override or (EngineSettings.from_dict if span.older else None)
    for offset, outputs in applied(engine, entries, override):
        if found := Found.among(outputs, engine):
            return found._replace(log={"partition": span.partition, "offset": offset}, older=span.older)
    return None


def _decision(title: str, decision: dict[str, Any]) -> Iterator[str]:
    yield from _section(title, {name: value for name, value in decision.items() if name != "causes"})
    yield from _shares("Causes", decision["causes"])


def _shares(title: str, parts: list[dict[str, Any]] | None) -> Iterator[str]:
    if parts:
        yield f"\n{title}"
        yield from (f"  {part['share']:>4.0%}  {part['text']}" for part in parts)


def _section(title: str, values: dict[str, Any]) -> Iterator[str]:
    yield f"\n{title}"
    shown = {
        orjson.dumps(name).decode()[1:-1]: msgspec.json.encode(value).decode()
        for name, value in values.items()
    }
    width = max(map(len, shown))
    yield from (f"  {name:<{width}}  {value}" for name, value in shown.items())
