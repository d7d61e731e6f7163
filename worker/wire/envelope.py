"""A record's key, headers and timestamp, as more fields of its message, for a mapping to name."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from worker.numeric import Array
from worker.wire.declared import rfc3339
from worker.wire.json_decoder import Path

KEY, HEADERS, TIMESTAMP = "record:key", "record:headers", "record:timestamp"

Values = Sequence[bytes | None]


class Envelope(NamedTuple):
    """Each part is read only if it is mapped."""

    keys: Callable[[], Values]
    header: Callable[[str], Values]
    timestamps: Array
    """In milliseconds."""


def enclosed(values: Values, envelope: Envelope, paths: Iterable[Path]) -> Values:
    """The messages, each with the parts of its envelope that the paths name."""
    paths = list(paths)
    parts: dict[str, Sequence[Any]] = {}
    if keys := [path for path in paths if path[0] == KEY]:
        parts[KEY] = list(map(_object if any(path[1:] for path in keys) else _text, envelope.keys()))
    if names := list({path[1] for path in paths if path[0] == HEADERS and path[1:]}):
        rows = zip(*(map(_text, envelope.header(name)) for name in names), strict=True)
        parts[HEADERS] = [dict(zip(names, row, strict=True)) for row in rows]
    if (TIMESTAMP,) in paths:
        parts[TIMESTAMP] = [
            None if late else time
            for time, late in zip(
                rfc3339(1000 * envelope.timestamps.clip(0, 2**50)).values(),
                envelope.timestamps < 0,
                strict=True,
            )
        ]
    if not parts:
        return values
    added = (
        msgspec.json.encode(dict(zip(parts, row, strict=True))) for row in zip(*parts.values(), strict=True)
    )
    return list(map(_joined, values, added))


def _joined(value: bytes | None, added: bytes) -> bytes | None:
    """The added fields come last, so that they override any of the same name that the sender wrote."""
    if value is None or not (whole := value.rstrip()).endswith(b"}"):
        return value
    opened = whole[:-1].rstrip()
    return opened + (b"" if opened.endswith(b"{") else b",") + added[1:]


def _text(data: bytes | None) -> str | None:
    """Bytes that are not UTF-8 stay apart from each other, as escapes."""
    return None if data is None else data.decode(errors="backslashreplace")


def _object(data: bytes | None) -> Any:
    try:
        return msgspec.json.decode(data or b"", type=dict)
    except (msgspec.DecodeError, RecursionError):
        return None
