"""An open file as pieces, each with what is needed to point at its rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from worker.numeric import Array
from worker.wire.validation import Draft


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
    """A sample of every column, as text, if it was opened whole."""
