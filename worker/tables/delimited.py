"""CSV and its kin: finding the separator and the header, and reading every cell as text."""

import csv
import io
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.input import InputSettings
from worker.tables.columns import TableError, Wanted

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_HEAD_CHARACTERS = 100_000
_NULL_WORDS = ["", "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "\\N"]


class Grid(NamedTuple):
    """The rows below the header that are not blank."""

    separator: str
    header: list[str]
    cells: pl.DataFrame
    numbers: Array
    ragged: Array
    """Which rows have more cells than the header."""

    def lines(self, rows: list[int]) -> list[bytes]:
        """These rows, near enough as they were written."""
        joined = pl.concat_str(pl.all().fill_null(""), separator=self.separator)
        lines = self.cells[rows].select(joined.str.strip_suffix(self.separator)).to_series()
        return [line.encode() for line in lines]


class _Header(NamedTuple):
    names: list[str]
    separator: str
    number: int
    lines: int
    """How many lines it and the rows above it take."""


def read(data: bytes, wanted: Wanted, settings: InputSettings) -> Grid:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), settings.encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise TableError(
            f"it is not {settings.encoding} text ({error}); name its encoding, as in "
            "--set input.encoding=cp1252 or --set input.encoding=utf-16"
        ) from None
    header = _header(text[:_HEAD_CHARACTERS], wanted, settings.separator)
    # One column more than the header has catches rows that run over.
    schema = {str(place): pl.String for place in range(len(header.names) + 1)}
    cells = pl.read_csv(
        _body(text, header).encode(),
        has_header=False,
        separator=header.separator,
        schema=schema,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")).to_series()
    cells = cells.filter(filled)
    ragged = (cells.to_series(-1).str.strip_chars().fill_null("") != "").to_numpy()
    numbers = np.flatnonzero(filled.to_numpy()) + header.number + 1
    return Grid(header.separator, header.names, cells, numbers, ragged)


def _body(text: str, header: _Header) -> str:
    """The rows below the header. polars needs regular quotes, so a cell like `5" disks` is quoted afresh."""
    body = "".join(text.split("\n", header.lines)[header.lines :])
    mark = f"\\x{ord(header.separator):02x}"
    cell = rf'(?:[^"\n{mark}]*|"(?:[^"]|"")*")'
    if '"' not in body or pl.Series([body]).str.contains(rf"\A(?:{cell}[\n{mark}])*{cell}\z").item():
        return body
    rows = csv.reader(io.StringIO(body), delimiter=header.separator, skipinitialspace=True, strict=True)
    regular, done = io.StringIO(), 0
    writer = csv.writer(regular, delimiter=header.separator, lineterminator="\n")
    try:
        for row in rows:
            writer.writerow(row)
            done = rows.line_num
    except csv.Error as error:
        raise TableError(f"line {header.lines + done + 1} has an unbalanced quote ({error})") from None
    return regular.getvalue()


def tidy(cells: pl.DataFrame) -> pl.DataFrame:
    """Without space around cells, and with null for the words that programs write for nothing."""
    bare = cells.select(pl.all().str.strip_chars())
    return bare.select(pl.when(~pl.col(name).is_in(_NULL_WORDS)).then(name) for name in bare.columns)


def _header(head: str, wanted: Wanted, separator: str | None) -> _Header:
    """The early row that names the most fields, or else has the most cells."""
    candidates = []
    for mark in separator.replace("tab", "\t") if separator else _SEPARATORS:
        rows = csv.reader(io.StringIO(head), delimiter=mark, skipinitialspace=True)
        for number, names in enumerate(islice(rows, _HEADER_WITHIN), 1):
            candidates.append(_Header(names, mark, number, rows.line_num))
    if not candidates:
        raise TableError("it is empty")
    return max(candidates, key=lambda row: (wanted.count_among(row.names), sum(map(bool, row.names))))
