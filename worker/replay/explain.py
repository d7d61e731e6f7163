"""One recorded decision, with all that went into it."""

from collections.abc import Iterator
from math import nan
from typing import Any

import orjson

from worker.engine.scoring.causes import say
from worker.features import inventory
from worker.recording import spans
from worker.recording.cursor import cursors
from worker.recording.folder import Recording
from worker.recording.spans import Span
from worker.settings.section import flatten
from worker.wire.json_column import JsonColumn

_PUBLISHED = {
    True: "The recording has this decision as published, byte for byte.",
    False: "The recording does NOT have this decision as published; `oddsmith verify` says why.",
}


def explain(recording: Recording, tenant: str, transaction: str) -> dict[str, Any]:
    """The first decision under this id, recomputed."""
    for span in spans.spans(recording):
        if not span.obstacle and (found := _search(recording, span, tenant, transaction)):
            return found
    raise spans.nothing(recording, f"has no decision on id {transaction!r} of tenant {tenant!r}")


def lines(explained: dict[str, Any]) -> Iterator[str]:
    """An explanation for a person. Values are JSON, so no message's text can steer the terminal."""
    place, decision, fit = explained["log"], explained["decision"], explained["fit"]
    yield f"Recomputed from offset {place['offset']} of log partition {place['partition']}."
    yield _PUBLISHED[explained["published"]]
    yield from _section("Decision", {name: value for name, value in decision.items() if name != "causes"})
    if decision["causes"]:
        yield "\nCauses"
        yield from (f"  {cause['share']:>4.0%}  {cause['text']}" for cause in decision["causes"])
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
    for offset, entry in entries:
        decisions = engine.apply(offset, entry, silent=offset not in suspects).decisions
        if decisions and engine.watched:
            opening = orjson.dumps({"tenant": tenant, "id": transaction})[:-1] + b","
            line = next(line for line in decisions.lines.data.split(b"\n") if line.startswith(opening))
            files = cursors(recording, "decisions", span.partition)
            watched = engine.watched[0]
            return {
                "log": {"partition": span.partition, "offset": offset},
                "published": any(line in cursor.lines(0) for cursor in files),
                "decision": orjson.loads(line),
                **watched,
                "features": _worded(watched["features"], watched["settings"]["features"]["signals"]),
            }
    return None


def _worded(values: dict[str, float | None], signals: list[str]) -> dict[str, dict[str, Any]]:
    return {
        feature.name: {
            "value": (value := values[feature.name]),
            "unit": feature.unit,
            "text": say(feature, nan if value is None else value),
        }
        for feature in inventory(signals)
    }


def _section(title: str, values: dict[str, Any]) -> Iterator[str]:
    yield f"\n{title}"
    shown = {
        orjson.dumps(name).decode()[1:-1]: orjson.dumps(value).decode() for name, value in values.items()
    }
    width = max(map(len, shown))
    yield from (f"  {name:<{width}}  {value}" for name, value in shown.items())
