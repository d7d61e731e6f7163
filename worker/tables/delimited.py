"""CSV and its kin: finding the separator and the header, and reading every cell as text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import polars as pl

from worker.settings.input import InputSettings
from worker.tables.columns import TableError, Wanted
from worker.tables.grid import HEADER_WITHIN, Grid, likeness_to_header

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 100_000
_LINES_COMPARED = 50
_LINES_IN_A_CELL = 1000


class _Header(NamedTuple):
    names: list[str]
    separator: str
    number: int
    lines: int
    """How many lines it and the rows above it take."""


def read(file: IO[bytes], wanted: Wanted, settings: InputSettings, size: int) -> Iterator[Grid]:
    """A grid for about every `size` characters, or with -1 for all."""
    marks = settings.separator.replace("tab", "\t") if settings.separator else _SEPARATORS
    blocks = _blocks(file, settings.encoding, size)
    text, last = next(blocks)
    requote = _requoter(text := text.removeprefix("\ufeff"), marks)
    header = _header((text := requote(text))[:_HEAD_CHARACTERS], wanted, marks)
    # One column more than the header has catches rows that run over.
    schema = {str(place): pl.String for place in range(len(header.names) + 1)}
    while True:
        body, open_quote = _body(text, header)
        cells = pl.read_csv(
            body.encode(),
            has_header=False,
            separator=header.separator,
            schema=schema,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
        if open_quote and not last:
            raise TableError("a piece ends inside quotes")
        cut_off = open_quote or _ends_short(text, header)
        yield Grid.of(header.names, header.number, cells, header.separator, cut_off and len(cells) > 0)
        if last:
            return
        header = header._replace(number=header.number + len(cells), lines=0)
        text, last = next(blocks)
        text = requote(text)


def _blocks(file: IO[bytes], encoding: str, size: int) -> Iterator[tuple[str, bool]]:
    """Whole lines, and whether they are the last. Those are enough to show how long a row should be."""
    try:
        with open(file.fileno(), encoding=encoding, closefd=False) as text:
            text.seek(0)
            ahead, last = "", False
            while not last:
                lines = [ahead + text.read(size) + text.readline()]
                quotes = lines[0].count('"')
                while quotes % 2 and len(lines) < _LINES_IN_A_CELL:
                    lines.append(text.readline())
                    quotes += lines[-1].count('"')
                last = len(ahead := text.read(_HEAD_CHARACTERS)) < _HEAD_CHARACTERS
                yield "".join([*lines, ahead * last]), last
    except (UnicodeError, LookupError) as error:
        raise TableError(
            f"it is not {encoding} text ({error}); name its encoding, as in "
            "--set input.encoding=cp1252 or --set input.encoding=utf-16"
        ) from None


def _requoter(text: str, marks: str) -> Callable[[str], str]:
    """If most of its first lines have a cell in single quotes, this puts double ones in their place."""
    marks = re.escape(marks)
    cell = re.compile(
        rf"""(?<![^\n{marks}]) *(?:"(?:[^"]|"")*"|'((?:[^'\n]|''|'(?!'))*?)') *(?![^\n{marks}])"""
    )
    lines = list(filter(None, text[:_HEAD_CHARACTERS].split("\n")))[:_LINES_COMPARED]
    if 2 * sum(any(cell.findall(line)) for line in lines) < max(len(lines) - 1, 1):
        return str

    def requoted(found: re.Match[str]) -> str:
        return found[0] if found[1] is None else '"' + found[1].replace("''", "'").replace('"', '""') + '"'

    return partial(cell.sub, requoted)


def _ends_short(text: str, header: _Header) -> bool:
    """Whether the last line has no end, and lacks cells that the rows before it all have."""
    if text.endswith("\n"):
        return False
    lines = text[-_HEAD_CHARACTERS:].split("\n")[header.lines :][-_LINES_COMPARED:]
    sizes = [len(row) for row in csv.reader(lines, delimiter=header.separator, skipinitialspace=True) if row]
    return len(sizes) > 1 and sizes[-1] < min(*sizes[:-1], len(header.names))


def _body(text: str, header: _Header) -> tuple[str, bool]:
    """The rows below the header, and whether the last ends inside quotes.

    polars needs regular quotes, so a cell like `5" disks` is quoted afresh.
    """
    body = "".join(text.split("\n", header.lines)[header.lines :])
    mark = f"\\x{ord(header.separator):02x}"
    cell = rf'(?:[^"\n{mark}]*|"(?:[^"]|"")*")'
    if '"' not in body or pl.Series([body]).str.contains(rf"\A(?:{cell}[\n{mark}])*{cell}\z").item():
        return body, False
    rows = csv.reader(io.StringIO(body), delimiter=header.separator, skipinitialspace=True, strict=True)
    regular, done = io.StringIO(), 0
    writer = csv.writer(regular, delimiter=header.separator, lineterminator="\n")
    try:
        for row in rows:
            writer.writerow(row)
            done = rows.line_num
    except csv.Error as error:
        rest = body.split("\n", done)[done].rstrip()
        if "\n" in rest:
            raise TableError(f"line {header.lines + done + 1} has an unbalanced quote ({error})") from None
        writer.writerow([rest])
        return regular.getvalue(), True
    return regular.getvalue(), False


def _header(head: str, wanted: Wanted, marks: str) -> _Header:
    candidates = []
    for mark in marks:
        rows = csv.reader(io.StringIO(head), delimiter=mark, skipinitialspace=True)
        for number, names in enumerate(islice(rows, HEADER_WITHIN), 1):
            candidates.append(_Header(names, mark, number, rows.line_num))
    if not candidates:
        raise TableError("it is empty")
    return max(candidates, key=lambda row: likeness_to_header(row.names, wanted))
