"""One log partition's recomputed messages of one kind, held against those that were published."""

from collections import Counter
from collections.abc import Set as AbstractSet
from itertools import islice
from typing import Any

import orjson

from worker.errors import OddsmithError
from worker.recording.cursor import Cursor
from worker.recording.index import Kind
from worker.settings.section import flatten
from worker.wire.outgoing import Messages

_NOUNS = {"decisions": "decision", "reviews": "review", "fits": "fit"}
_SHOWN = 200


class Difference(OddsmithError):
    pass


class Matcher:
    """Each file keeps the engine's order, so a recomputed message must be the head of one of them."""

    def __init__(self, kind: Kind, cursors: list[Cursor], counts: Counter[str]) -> None:
        self.kind, self.cursors, self._counts = kind, cursors, counts
        self._adrift: set[Cursor] = set()
        """Those that hold nothing of the span, so what is left of them is from outside it."""
        self._homes: dict[str | None, Cursor] = {}
        """Where each tenant's last message was."""

    def align(self, openings: AbstractSet[bytes]) -> None:
        """Pass over what came before a checkpoint: in each file, all up to one of `openings`."""
        self._adrift.clear()
        for cursor in self.cursors:
            found = ((line, at) for at, line in enumerate(cursor.lines(cursor.position)) if line in openings)
            # After an upgrade, the new engine's first fit can be the old one's last over again.
            places = dict(found if self.kind == "fits" else islice(found, 1)).values()
            if (early := min(places, default=None)) is None:
                self._adrift.add(cursor)
            else:
                self._pass_over(cursor, early)

    def match(self, messages: Messages, due: bool, where: str) -> int:
        """How many were published. Unless they are `due`, the rest may be yet to come."""
        if len(self.cursors) == 1 and self.cursors[0].take(messages.lines.data, len(messages)):
            return len(messages)
        heads = {cursor.head: cursor for cursor in self.cursors}
        matched = 0
        for line, code in zip(messages.lines.data.split(b"\n"), messages.tenant.tolist(), strict=False):
            tenant = messages.tenants[code]
            if cursor := heads.pop(line, None):
                cursor.step()
                heads[cursor.head] = self._homes[tenant] = cursor
                matched += 1
                continue
            home = self._homes.get(tenant)
            if any(each.at_gap for each in ([home] if home else self.cursors)):
                excuse = "expired before being recorded"
            elif not due:
                excuse = "not yet published"
            else:
                raise self._diagnose(line, home, where)
            subject = _subject(line)
            if self.kind != "fits" and any(head and head.startswith(subject) for head in heads):
                raise self._diagnose(line, home, where)
            self._counts[f"{self.kind} {excuse}"] += 1
        return matched

    def finish(self, whole: bool) -> None:
        """If the log was applied to its end (`whole`), nothing published may be left."""
        for cursor in self.cursors:
            if cursor.head is not None and whole and cursor not in self._adrift:
                raise self._unexpected(cursor)
            self._pass_over(cursor, sum(1 for _ in cursor.lines(cursor.position)))

    def _pass_over(self, cursor: Cursor, count: int) -> None:
        for _ in range(count):
            if cursor.head is not None:
                cursor.step()
        self._counts[f"{self.kind} published outside the covered offsets"] += count

    def _diagnose(self, line: bytes, home: Cursor | None, where: str) -> Difference:
        made, subject = _fields(line), _subject(line)
        suspects = [home] if home else self.cursors
        for cursor in suspects:
            if line in cursor.lines(cursor.position):
                return self._unexpected(cursor)
        for cursor in suspects:
            if cursor.head and _is_same(published := _fields(cursor.head), made):
                return self._name("altered", made, f"{_first_change(published, made)} ({_place(cursor)})")
        # The first message after a checkpoint is not at a head, having matched nothing.
        for cursor in suspects:
            if twin := next((each for each in cursor.lines(0) if each.startswith(subject)), None):
                return self._name("altered", made, f"{_first_change(_fields(twin), made)} ({cursor.path})")
        return self._name("missing", made, f"{where} makes it, and it was not published")

    def _unexpected(self, cursor: Cursor) -> Difference:
        head = cursor.head or b""
        if head in islice(cursor.lines(0), cursor.passed):
            return self._name("repeated", _fields(head), f"it was published again ({_place(cursor)})")
        return self._name("extra", _fields(head), f"the log makes no such message here ({_place(cursor)})")

    def _name(self, fault: str, message: dict[str, Any], detail: str) -> Difference:
        label = "time" if self.kind == "fits" else "id"
        return Difference(
            f"{fault} {_NOUNS[self.kind]}: tenant {_shown(message, 'tenant')}, "
            f"{label} {_shown(message, label)}: {detail}"
        )


def _fields(line: bytes) -> dict[str, Any]:
    try:
        message = orjson.loads(line)
    except orjson.JSONDecodeError:
        return {}
    return flatten(message) if isinstance(message, dict) else {}


def _subject(line: bytes) -> bytes:
    """How a recomputed message begins: its tenant, any id, and its time."""
    return line[: line.index(b",", line.index(b',"time":') + 1)]


def _is_same(published: dict[str, Any], made: dict[str, Any]) -> bool:
    """Whether two messages are about one thing, even if a field that names it was changed."""
    names = [name for name in ("id", "time", "sequence", "fit") if made.get(name) is not None]
    differing = sum(published.get(name) != made[name] for name in names)
    return published.get("tenant") == made["tenant"] and differing <= 1


def _first_change(published: dict[str, Any], made: dict[str, Any]) -> str:
    for name in made | published:
        if published.get(name, ...) != made.get(name, ...):
            was, now = _shown(published, name), _shown(made, name)
            return f"field {name!r} was published as {was}, recomputed as {now}"
    return "its values are the same, and its bytes are not"


def _shown(message: dict[str, Any], name: str) -> str:
    return orjson.dumps(message[name]).decode()[:_SHOWN] if name in message else "absent"


def _place(cursor: Cursor) -> str:
    return f"{cursor.path}, line {cursor.passed + 1}"
