"""JSON Lines, or one JSON array. Each line or item is read just as a message on a topic is."""

import codecs
import io
from collections.abc import Iterator
from itertools import compress, islice
from typing import IO, Any

import msgspec
import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.input import InputSettings
from worker.tables import dates, sample
from worker.tables.columns import TableError, Wanted
from worker.tables.pieces import Piece, Table
from worker.wire.faults import MESSAGE_BYTES, NESTING
from worker.wire.joined import field_of
from worker.wire.json_decoder import JsonDecoder, path_of

_SAMPLED = 500
_BLOCK_BYTES = 1 << 19


def read(file: IO[bytes], wanted: Wanted, settings: InputSettings, whole: bool) -> Table:
    file = _as_lines(file)
    seen = {".".join(path): path for line in _some_lines(file) for path in _paths(_loaded(line))}
    if not seen:
        raise TableError("no line is a JSON object; JSON Lines has one whole object on each line, in UTF-8")
    matched = {name: seen[column] for name, column in wanted.match(seen).items()}
    # A field too rare to be in the sample is still read, under its exact name.
    unseen = {
        name: path_of(place)
        for name, place in wanted.places.items()
        if matched.keys().isdisjoint((name, field_of(name)))
    }
    held = _keys_in(file, {path[-1] for path in unseen.values()})
    rare = {name: path for name, path in unseen.items() if path[-1] in held}
    decoder = JsonDecoder(matched | rare, settings, wanted.kinds)

    def piece(numbers: Array, messages: list[bytes]) -> Piece:
        draft = decoder.read(messages)
        for name, written in draft.written_times.items():
            draft.numbers[name] = dates.read_again(name, written, draft.numbers[name], settings)
        return Piece(draft, numbers, lambda picked: [messages[row] for row in picked])

    def some_rows() -> pl.DataFrame:
        lines = [line for _, messages in _filled(file) for line in messages]
        return sample.of_objects([_loaded(lines[row]) for row in sample.rows(len(lines)).tolist()])

    # A signal's name may be in the text because a `signals` object has it, or a value does.
    sure = {name: path for name, path in rare.items() if name not in ("tenant", "id", *wanted.unmapped)}
    found = {name: ".".join(path) for name, path in (matched | sure).items()}
    return Table(list(seen), found, (piece(*each) for each in _filled(file, whole)), some_rows)


def _as_lines(file: IO[bytes]) -> IO[bytes]:
    """An array's items, a line each. Any other file is left as it is."""
    if not next(_blocks(file), b"").lstrip().startswith(b"["):
        return file
    try:
        items = msgspec.json.decode(b"".join(_blocks(file)), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return file
    return io.BytesIO(b"\n".join(b" ".join(bytes(item).splitlines()) for item in items))


def _blocks(file: IO[bytes], whole: bool = False) -> Iterator[bytes]:
    """From the start, each up to the end of a line."""
    file.seek(0)
    while block := file.read(-1 if whole else _BLOCK_BYTES) + file.readline():
        yield block.removeprefix(codecs.BOM_UTF8) if file.tell() == len(block) else block


def _filled(file: IO[bytes], whole: bool = False) -> Iterator[tuple[Array, list[bytes]]]:
    """The lines that are not blank, after their numbers."""
    first = 1
    for lines in map(bytes.splitlines, _blocks(file, whole)):
        if any(filled := list(map(bytes.strip, lines))):
            yield first + np.fromiter(compress(range(len(lines)), filled), int), list(compress(lines, filled))
        first += len(lines)


def _some_lines(file: IO[bytes]) -> Iterator[bytes]:
    """The first, and some from all through the file."""
    yield from islice((line for _, lines in _filled(file) for line in lines), _SAMPLED)
    count = sum(block.count(b"\n") for block in _blocks(file))
    file.seek(0)
    yield from islice(file, 0, None, count // _SAMPLED + 1)


def _keys_in(file: IO[bytes], keys: set[str]) -> set[str]:
    """Those that are anywhere in the text. polars searches five times as fast as Python."""
    found: set[str] = set()
    for block in _blocks(file):
        text = pl.Series([block]).bin
        found |= {key for key in keys - found if text.contains(msgspec.json.encode(key)).item()}
    return found


def _loaded(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line[:MESSAGE_BYTES])
    except (msgspec.DecodeError, RecursionError):
        return None


def _paths(value: Any, at: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, inner in value.items() if isinstance(value, dict) and len(at) < NESTING else ():
        yield (*at, key)
        yield from _paths(inner, (*at, key))
