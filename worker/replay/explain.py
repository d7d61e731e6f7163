"""One recorded decision, with all that went into it."""

from collections.abc import Iterator
from typing import Any

import msgspec
import orjson

from worker.recording import spans
from worker.recording.cursor import cursors
from worker.recording.folder import Recording
from worker.recording.spans import Span
from worker.replay.recorded import applied, rescored
from worker.settings import EngineSettings
from worker.settings.section import flatten
from worker.wire.json_column import JsonColumn

_PUBLISHED = {
    True: "The recording has this decision as published, byte for byte.",
    False: "The recording does NOT have this decision as published; `oddsmith verify` says why.",
}


def explain(recording: Recording, tenant: str, transaction: str) -> dict[str, Any]:
    """The first decision under this id, recomputed."""
    for span in (tried := spans.scorable(recording)):
        if not span.obstacle and (found := _search(recording, span, tenant, transaction)):
            return found
    raise spans.nothing(recording, tried, f"has no decision on id {transaction!r} of tenant {tenant!r}")


def lines(explained: dict[str, Any]) -> Iterator[str]:
    """An explanation for a person. Values are JSON, so no message's text can steer the terminal."""
    place, decision, fit = explained["log"], explained["decision"], explained["fit"]
    yield f"Recomputed from offset {place['offset']} of log partition {place['partition']}."
    if older := explained["older_engine"]:
        yield f"Scored again: {rescored(older)}"
        if explained["as_published"]:
            yield from _decision("Decision as published", explained["as_published"])
    else:
        yield _PUBLISHED[explained["published"]]
    yield from _decision("Decision", decision)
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


def _search(recording: Recording, span: Span, tenant: str, transaction: str) -> dict[str, Any] | None:
    # Finding the names among the bytes is much quicker than applying a partition that lacks them.
    quoted, name = JsonColumn.of([transaction]).data, tenant.encode()
    stored = recording.entries(span.partition, span.start, span.stop)
    suspects = {offset for offset, value in stored if quoted in value and name in value}
    if not suspects:
        return None
    engine, entries = spans.begin(recording, span._replace(stop=max(suspects) + 1))
    engine.watch.add((tenant, transaction))
    for offset, outputs in applied(engine, entries, EngineSettings.from_dict if span.older else None):
        if engine.watched and (decisions := outputs.decisions):
            opening = orjson.dumps({"tenant": tenant, "id": transaction})[:-1] + b","
            line = next(line for line in decisions.lines.data.split(b"\n") if line.startswith(opening))
            recorded = (
                each for cursor in cursors(recording, "decisions", span.partition) for each in cursor.lines(0)
            )
            twins = [each for each in recorded if each.startswith(opening)]
            return {
                "log": {"partition": span.partition, "offset": offset},
                "published": line in twins,
                "older_engine": span.older,
                "as_published": orjson.loads(twins[0]) if twins and span.older else None,
                "decision": orjson.loads(line),
                **engine.watched[0],
            }
    return None


def _decision(title: str, decision: dict[str, Any]) -> Iterator[str]:
    yield from _section(title, {name: value for name, value in decision.items() if name != "causes"})
    if decision["causes"]:
        yield "\nCauses"
        yield from (f"  {cause['share']:>4.0%}  {cause['text']}" for cause in decision["causes"])


def _section(title: str, values: dict[str, Any]) -> Iterator[str]:
    yield f"\n{title}"
    shown = {
        orjson.dumps(name).decode()[1:-1]: msgspec.json.encode(value).decode()
        for name, value in values.items()
    }
    width = max(map(len, shown))
    yield from (f"  {name:<{width}}  {value}" for name, value in shown.items())
