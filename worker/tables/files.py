"""A file of any format as a table."""

import bz2
import gzip
import io
import lzma
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import cramjam
import msgspec
import numpy as np
import polars as pl

from worker.settings.input import InputSettings
from worker.tables import delimited, json_lines, sample, workbook
from worker.tables.ahead import ahead
from worker.tables.cells import draft_of
from worker.tables.choices import Choices, agreeing_with
from worker.tables.columns import TableError, Wanted
from worker.tables.grid import Grid, tidy
from worker.tables.pieces import Piece, Table

PIECE_ROWS, PIECE_CHARACTERS = 1 << 17, 8 << 20
_DECOMPRESS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: io.BytesIO(cramjam.zstd.decompress(file.read())),
}
_DAMAGED = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, cramjam.DecompressionError)

Opener = Callable[[Wanted, InputSettings, bool], Table]
"""It may be called again. With True, it gives all the rows of a column in one piece."""


@contextmanager
def open_file(path: Path) -> Iterator[Opener]:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if path.is_file() and suffix not in _DECOMPRESS:
            yield partial(_table, file, suffix)
            return
        with TemporaryFile() as copy:
            try:
                shutil.copyfileobj(_DECOMPRESS[suffix](file) if suffix in _DECOMPRESS else file, copy)
            except _DAMAGED as error:
                raise TableError(f"cannot be decompressed: {error}") from None
            yield partial(_table, copy, Path(path.stem).suffix.lower() if suffix in _DECOMPRESS else suffix)


@contextmanager
def open_part(path: Path, partition: Mapping[str, str | None]) -> Iterator[Opener]:
    with path.open("rb") as file:
        scan = pl.scan_parquet(file)
        lacking = {name: value for name, value in partition.items() if name not in scan.collect_schema()}
        columns = [pl.lit(value, pl.String).alias(name) for name, value in lacking.items()]
        yield partial(frame_table, scan.with_columns(columns))


def _table(file: IO[bytes], suffix: str, wanted: Wanted, settings: InputSettings, whole: bool) -> Table:
    file.seek(0)
    opening = next((block for block in iter(partial(file.read, 4096), b"") if not block.isspace()), b"")
    file.seek(0)
    if suffix == ".xlsx" or opening.startswith(workbook.SIGNATURES):
        return _grid_table([workbook.read(file.read(), wanted, settings)], wanted, settings)
    if suffix == ".parquet" or opening.startswith(b"PAR1"):
        return frame_table(pl.scan_parquet(file), wanted, settings, whole)
    if not opening:
        return Table([], {}, iter([]))
    if suffix in (".jsonl", ".ndjson", ".json") or opening.startswith(b'{"'):
        return json_lines.read(file, wanted, settings, whole)
    grids = delimited.read(file, wanted, settings, -1 if whole else PIECE_CHARACTERS)
    return _grid_table(grids, wanted, settings)


def frame_table(scan: pl.LazyFrame, wanted: Wanted, settings: InputSettings, whole: bool) -> Table:
    columns = {
        name: column
        for place, (key, kind) in enumerate(scan.collect_schema().items())
        for name, column in _nested(key, pl.nth(place), kind)
    }
    found = wanted.match(columns)
    fields, choices = scan.select(columns[column].alias(name) for name, column in found.items()), Choices()

    def piece(start: int) -> Piece:
        frame = fields.slice(start, None if whole else PIECE_ROWS).collect()
        with agreeing_with(choices):
            draft = draft_of(frame, settings, wanted.kinds)
        return Piece(draft, start + 1 + np.arange(len(frame)), _as_json(frame))

    starts = range(0, 1 if whole else scan.select(pl.len()).collect().item() or 1, PIECE_ROWS)
    return Table(
        list(columns),
        found,
        (ahead if starts[1:] else iter)(map(piece, starts)),
        lambda: sample.of_frame(scan.select(each.alias(name) for name, each in columns.items()).collect()),
    )


def _nested(name: str, column: pl.Expr, kind: Any) -> Iterator[tuple[str, pl.Expr]]:
    """A column, and those inside it under dotted names."""
    yield name, column
    for part in kind.fields if isinstance(kind, pl.Struct) else ():
        yield from _nested(f"{name}.{part.name}", column.struct.field(part.name), part.dtype)


def _grid_table(grids: Iterable[Grid], wanted: Wanted, settings: InputSettings) -> Table:
    first = next(grids := iter(grids))
    header, found, choices = first.header, wanted.match(first.header), Choices()

    def piece(grid: Grid) -> Piece:
        frame = tidy(grid.cells.select(pl.nth(header.index(at)).alias(name) for name, at in found.items()))
        if grid.broken:
            # Their cells are in the wrong columns or half there, and must not decide how a column is read.
            frame = frame.select(
                pl.when(~pl.int_range(pl.len()).is_in(list(grid.broken))).then(pl.all()).name.keep()
            )
        with agreeing_with(choices):
            draft = draft_of(frame, settings, wanted.kinds, point_is_usual=grid.separator == ",")
        draft.faults.by_row |= grid.broken
        return Piece(draft, grid.numbers, grid.lines)

    def some_rows() -> pl.DataFrame:
        cells = tidy(sample.of_frame(first.cells))
        return pl.DataFrame({name: cells.to_series(header.index(name)) for name in header if name})

    return Table(header, found, map(piece, chain([first], ahead(grids))), some_rows)


def _as_json(frame: pl.DataFrame) -> Callable[[list[int]], Sequence[bytes]]:
    # Times as their numbers, because a refused one may be past what a datetime can hold.
    plain = frame.with_columns(pl.selectors.temporal().to_physical())
    return lambda rows: [msgspec.json.encode(row) for row in plain[rows].iter_rows(named=True)]
