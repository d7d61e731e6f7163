"""A file of any format as drafts, each with what is needed to point at its rows."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cramjam
import msgspec
import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.input import InputSettings
from worker.tables import dates, delimited, sample, workbook
from worker.tables.cells import draft_of
from worker.tables.columns import TableError, Wanted
from worker.tables.grid import Grid, tidy
from worker.wire.faults import MESSAGE_BYTES, NESTING
from worker.wire.joined import field_of
from worker.wire.json_decoder import JsonDecoder, path_of
from worker.wire.validation import Draft

_DECOMPRESS: dict[str, Callable[[bytes], Any]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": cramjam.zstd.decompress,
}
_DAMAGED = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, cramjam.DecompressionError)
_MESSAGES_AT_ONCE = 4096
_MESSAGES_SAMPLED = 500


class Piece(NamedTuple):
    draft: Draft
    numbers: Array
    """Each row's number in the file, from 1. A header and blank rows count, as in a spreadsheet."""
    inputs: Callable[[list[int]], Sequence[bytes]]


class Table(NamedTuple):
    columns: list[str]
    found: dict[str, str]
    """The column of each field that has one."""
    pieces: Iterator[Piece]
    some_rows: Callable[[], pl.DataFrame] = pl.DataFrame
    """A sample of every column, as text."""


def open_table(path: Path, wanted: Wanted, settings: InputSettings) -> Table:
    data, suffix = path.read_bytes(), path.suffix.lower()
    if suffix in _DECOMPRESS:
        try:
            data, suffix = bytes(_DECOMPRESS[suffix](data)), Path(path.stem).suffix.lower()
        except _DAMAGED as error:
            raise TableError(f"cannot be decompressed: {error}") from None
    if suffix == ".xlsx" or data.startswith(workbook.SIGNATURES):
        return _grid_table(workbook.read(data, wanted, settings), wanted, settings)
    if suffix == ".parquet" or data.startswith(b"PAR1"):
        return frame_table(pl.scan_parquet(data), wanted, settings)
    if not data or data.isspace():
        return Table([], {}, iter([]))
    if suffix in (".jsonl", ".ndjson", ".json") or data.startswith(b'{"'):
        return _json(data.removeprefix(codecs.BOM_UTF8), wanted, settings)
    return _grid_table(delimited.read(data, wanted, settings), wanted, settings)


def open_part(
    path: Path, partition: Mapping[str, str | None], wanted: Wanted, settings: InputSettings
) -> Table:
    scan = pl.scan_parquet(path.read_bytes())
    lacking = {name: value for name, value in partition.items() if name not in scan.collect_schema()}
    columns = [pl.lit(value, pl.String).alias(name) for name, value in lacking.items()]
    return frame_table(scan.with_columns(columns), wanted, settings)


def frame_table(scan: pl.LazyFrame, wanted: Wanted, settings: InputSettings) -> Table:
    columns = {
        name: column
        for place, (key, kind) in enumerate(scan.collect_schema().items())
        for name, column in _nested(key, pl.nth(place), kind)
    }
    found = wanted.match(columns)
    frame = scan.select(columns[column].alias(name) for name, column in found.items()).collect()
    piece = Piece(draft_of(frame, settings, wanted.kinds), np.arange(1, len(frame) + 1), _as_json(frame))
    return Table(
        list(columns),
        found,
        iter([piece]),
        lambda: sample.of_frame(scan.select(each.alias(name) for name, each in columns.items()).collect()),
    )


def _nested(name: str, column: pl.Expr, kind: Any) -> Iterator[tuple[str, pl.Expr]]:
    """A column, and those inside it under dotted names."""
    yield name, column
    for part in kind.fields if isinstance(kind, pl.Struct) else ():
        yield from _nested(f"{name}.{part.name}", column.struct.field(part.name), part.dtype)


def _grid_table(grid: Grid, wanted: Wanted, settings: InputSettings) -> Table:
    found = wanted.match(grid.header)
    frame = tidy(grid.cells.select(pl.nth(grid.header.index(at)).alias(name) for name, at in found.items()))
    if grid.broken:
        # Their cells are in the wrong columns or half there, and must not decide how a column is read.
        frame = frame.select(
            pl.when(~pl.int_range(pl.len()).is_in(list(grid.broken))).then(pl.all()).name.keep()
        )
    draft = draft_of(frame, settings, wanted.kinds, point_is_usual=grid.separator == ",")
    draft.faults.by_row |= grid.broken

    def some_rows() -> pl.DataFrame:
        cells = tidy(sample.of_frame(grid.cells))
        return pl.DataFrame({name: cells.to_series(grid.header.index(name)) for name in grid.header if name})

    return Table(grid.header, found, iter([Piece(draft, grid.numbers, grid.lines)]), some_rows)


def _as_json(frame: pl.DataFrame) -> Callable[[list[int]], Sequence[bytes]]:
    # Times as their numbers, because a refused one may be past what a datetime can hold.
    plain = frame.with_columns(pl.selectors.temporal().to_physical())
    return lambda rows: [msgspec.json.encode(row) for row in plain[rows].iter_rows(named=True)]


def _json(data: bytes, wanted: Wanted, settings: InputSettings) -> Table:
    """Each line, or each item of one array, is read just as a message on a topic is."""
    lines = _array_items(data) or data.splitlines()
    filled = np.flatnonzero(np.fromiter(map(bool, map(bytes.strip, lines)), bool, len(lines)))
    head = lines[:_MESSAGES_SAMPLED] + lines[:: len(lines) // _MESSAGES_SAMPLED + 1]
    seen = {".".join(path): path for line in head for path in _paths(_loaded(line))}
    if not seen:
        raise TableError("no line is a JSON object; JSON Lines has one whole object on each line, in UTF-8")
    matched = {name: seen[column] for name, column in wanted.match(seen).items()}
    # A field too rare to be in the sample is still read, under its exact name.
    unseen = {
        name: path_of(place)
        for name, place in wanted.places.items()
        if matched.keys().isdisjoint((name, field_of(name)))
    }
    rare = {name: path for name, path in unseen.items() if msgspec.json.encode(path[-1]) in data}
    decoder = JsonDecoder(matched | rare, settings, wanted.kinds)

    def piece(rows: Array) -> Piece:
        messages = list(map(lines.__getitem__, rows.tolist()))
        draft = decoder.read(messages)
        for name, written in draft.written_times.items():
            draft.numbers[name] = dates.read_again(name, written, draft.numbers[name], settings)
        return Piece(draft, rows + 1, lambda picked: [messages[row] for row in picked])

    def some_rows() -> pl.DataFrame:
        return sample.of_objects([_loaded(lines[row]) for row in filled[sample.rows(len(filled))].tolist()])

    # A signal's name may be in the text because a `signals` object has it, or a value does.
    sure = {name: path for name, path in rare.items() if name not in ("tenant", "id", *wanted.unmapped)}
    found = {name: ".".join(path) for name, path in (matched | sure).items()}
    starts = range(0, len(filled), _MESSAGES_AT_ONCE)
    return Table(list(seen), found, (piece(filled[at : at + _MESSAGES_AT_ONCE]) for at in starts), some_rows)


def _array_items(data: bytes) -> list[bytes]:
    try:
        return list(map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw])))
    except (msgspec.DecodeError, RecursionError):
        return []


def _loaded(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line[:MESSAGE_BYTES])
    except (msgspec.DecodeError, RecursionError):
        return None


def _paths(value: Any, at: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, inner in value.items() if isinstance(value, dict) and len(at) < NESTING else ():
        yield (*at, key)
        yield from _paths(inner, (*at, key))
