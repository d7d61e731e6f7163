"""Excel's workbooks: choosing the sheet, and reading every cell as text."""

import io
from typing import Any

import polars as pl

from worker.errors import require
from worker.settings.input import InputSettings
from worker.tables.columns import TableError, Wanted
from worker.tables.grid import HEADER_WITHIN, Grid, likeness_to_header, numbered

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_EXACT = 1e15
"""A workbook keeps 15 digits of a number."""


def read(data: bytes, wanted: Wanted, settings: InputSettings) -> Grid:
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [
            each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible
        ]
        names = shown if settings.sheet is None else [_named(str(settings.sheet), book.sheet_names)]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in names
        }
    except calamine.CalamineError as error:
        raise TableError(f"it cannot be read as a workbook ({error}); save or unpack it as CSV") from None
    point = "," if settings.decimal_mark == "comma" else "."
    headers = {name: _header(rows, wanted) for name, rows in sheets.items() if rows}
    if not headers:
        raise TableError("it is empty")
    fitting = [name for name, (_, header) in headers.items() if wanted.is_among([*header, *numbered(header)])]
    if len(fitting) > 1:
        raise TableError(
            f"the sheets {', '.join(map(repr, fitting))} all have the columns; pass --set input.sheet=NAME"
        )
    name = fitting[0] if fitting else max(headers, key=lambda at: likeness_to_header(headers[at][1], wanted))
    number, header = headers[name]
    columns = {
        str(place): [_text(row[place], point) for row in sheets[name][number:]]
        for place in range(len(header))
    }
    return Grid.of(header, number, pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), "\t")


def _named(sheet: str, names: list[str]) -> str:
    """By its name, or else its position from 1."""
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.strip().casefold(): name for name in names}
    if found := known.get(sheet.strip().casefold()):
        return found
    raise TableError(f"input.sheet is {sheet!r}, and the sheets are {', '.join(map(repr, names))}")


def _header(rows: list[list[Any]], wanted: Wanted) -> tuple[int, list[str]]:
    early = ([_text(cell, ".") for cell in row] for row in rows[:HEADER_WITHIN])
    return max(enumerate(early, 1), key=lambda row: likeness_to_header(row[1], wanted))


def _text(cell: Any, point: str) -> str:
    if not isinstance(cell, float | int) or isinstance(cell, bool):
        return str(cell)
    if abs(cell) >= _EXACT:
        return f"{cell:.14E}".replace(".", point)  # as an identifier, this is refused for its lost digits
    text = f"{cell:.15g}"
    # 1.2340 cannot be taken for a thousand and more, whatever the column's typed cells show.
    return (text + "0" * (text[-4:-3] == ".")).replace(".", point)
