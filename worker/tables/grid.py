"""Rows of text under a header, as CSV and workbooks have them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.tables.columns import Wanted
from worker.wire.faults import Fault

HEADER_WITHIN = 50

_NULL_WORDS = ["", "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "\\N"]
_RAGGED = Fault("bad_row", None, "the row has more cells than the header")
_CUT_OFF = Fault("bad_row", None, "the last row is cut off, or has an unbalanced quote")


class Grid(NamedTuple):
    """The rows below the header that are neither blank nor the header again."""

    separator: str
    header: list[str]
    cells: pl.DataFrame
    numbers: Array
    broken: dict[int, Fault]

    @classmethod
    def of(
        cls, header: Sequence[str], number: int, cells: pl.DataFrame, separator: str, cut_off: bool = False
    ) -> Self:
        """`number` is the header's row. `cells` may have more columns than it, for rows that run over."""
        bare = pl.all().str.strip_chars().fill_null("")
        kept = cells.select(pl.any_horizontal(bare != "")).to_series().to_numpy(writable=True)
        kept[_headers_among(cells, header)] = False
        cut_off = cut_off and kept[-1]
        cells = cells.filter(kept)
        over = [column.str.strip_chars().fill_null("") != "" for column in cells.get_columns()[len(header) :]]
        broken = {row: _RAGGED for column in over for row in column.arg_true().to_list()}
        broken |= {len(cells) - 1: _CUT_OFF} if cut_off else {}
        return cls(separator, numbered(header), cells, np.flatnonzero(kept) + number + 1, broken)

    def lines(self, rows: list[int]) -> list[bytes]:
        """These rows, near enough as they were written."""
        joined = pl.concat_str(pl.all().fill_null(""), separator=self.separator)
        lines = self.cells[rows].select(joined.str.strip_suffix(self.separator)).to_series()
        return [line.encode() for line in lines]


def numbered(header: Sequence[str]) -> list[str]:
    """A name of its own for each column.

    >>> numbered(["Bank", "amount", " Bank", "", ""])
    ['Bank#1', 'amount', 'Bank#2', '', '']
    """
    counts, seen, names = Counter(map(str.strip, header)), Counter[str](), []
    for name in header:
        seen[bare := name.strip()] += 1
        names.append(f"{bare}#{seen[bare]}" if bare and counts[bare] > 1 else name)
    return names


def likeness_to_header(row: Sequence[str], wanted: Wanted) -> tuple[int, int]:
    """The header is the early row that names the most fields, or else has the most cells."""
    return wanted.count_among([*row, *numbered(row)]), sum(map(bool, row))


def tidy(cells: pl.DataFrame) -> pl.DataFrame:
    """Without space around cells, and with null for the words that programs write for nothing."""
    bare = cells.select(pl.all().str.strip_chars())
    return bare.select(pl.when(~pl.col(name).is_in(_NULL_WORDS)).then(name) for name in bare.columns)


def _headers_among(cells: pl.DataFrame, header: Sequence[str]) -> Array:
    """Pages of a report, and files put end to end, each begin with the header."""
    rows = None
    for column, name in zip(cells, map(str.strip, header), strict=False):
        if name and rows is None:
            rows = column.str.contains(name, literal=True).arg_true()
        elif name and rows is not None:
            rows = rows.filter(column.gather(rows).str.strip_chars() == name)
    return np.zeros(0, np.intp) if rows is None else rows.to_numpy()
