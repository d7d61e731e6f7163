"""Numbers as people and spreadsheets write them: 1,234.50, 1.234,50 €, (12.00), 20.00 CR."""

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.input import InputSettings
from worker.tables.choices import chosen
from worker.tables.columns import TableError

_CURRENCY = r"[A-Z]{0,3}\p{Sc}|[A-Z]{3}|kr\.?|zł|Kč|Ft|Fr\."
_SPACE = r"[\s'\u2019]"
_MINUS = r"[\u2212\u2013]"
_SIDE = r"(?i)^{0}\.?\s*([^a-z].*)$|^(.*[^a-z\s])\s*{0}\.?$"
"""CR or DR, before or after a number, and no part of a currency such as IDR."""
_MARKS = {"point": (".", ","), "comma": (",", ".")}


def _grammar(decimal: str, group: str) -> str:
    # Groups of two are India's lakhs and crores.
    whole = rf"(\d*|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})"
    return rf"^[-+]?{whole}([{decimal}]\d*)?([eE][-+]?\d+)?$"


def read(column: pl.Series, settings: InputSettings, point_is_usual: bool) -> tuple[Array, Array]:
    """The numbers, NaN where there is none, and a mask of the cells that hold something else."""
    written = column.dtype == pl.String
    if column.dtype == pl.Float32 or not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        column = column.cast(pl.String)  # a Float32 goes by its shortest digits, so that 0.1 stays 0.1
    numbers = column.cast(pl.Float64, strict=False)
    if written and (
        numbers.null_count() > column.null_count()
        or settings.decimal_mark == "comma"
        or (not point_is_usual and column.str.contains(r"\.\d{3}$").any())
    ):
        numbers = _spelled(column, settings, point_is_usual)
    elif column.count():
        chosen(column.name, "decimal mark", "point")
    return numbers.to_numpy(), (numbers.is_null() & column.is_not_null()).to_numpy()


def read_sides(sides: pl.DataFrame, settings: InputSettings, point_is_usual: bool) -> tuple[Array, Array]:
    """As `read`, with a row for each of the debit and credit columns. They share one decimal mark."""
    cells = (
        pl.concat(sides.cast(pl.String).get_columns()).str.replace(r"^[-\u2013\u2014]$", "").replace("", None)
    )
    written = pl.String in sides.dtypes
    read_as = cells if written else cells.cast(pl.Float64, strict=False)
    values, unread = (each.reshape(sides.width, -1) for each in read(read_as, settings, point_is_usual))
    # Some banks write all of one column with a minus. A minus among plain numbers is a reversal.
    negated = (values < 0).sum(axis=1) > (values > 0).sum(axis=1)
    for side, own, sign in zip(sides.columns, values, negated.tolist(), strict=True):
        if np.nan_to_num(own).any():
            chosen(side, "sign", sign)
    return np.where(negated[:, None], -values, values), unread


def currency_signs(column: pl.Series) -> pl.Series:
    return column.str.extract(_CURRENCY, 0)


def _spelled(column: pl.Series, settings: InputSettings, point_is_usual: bool) -> pl.Series:
    bare = (
        column.str.replace_all(_MINUS, "-")
        .str.replace(_SIDE.format("cr"), "-${1}${2}")
        .str.replace(_SIDE.format("dr"), "+${1}${2}")
        .str.replace(rf"^([-+(]?)\s*(?:{_CURRENCY})", "${1}")
        .str.replace(rf"(?:{_CURRENCY})\s*([-)]?)$", "${1}")
        .str.replace_all(_SPACE, "")
        .str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")
    )
    fits = {mark: bare.str.contains(_grammar(*marks)) for mark, marks in _MARKS.items()}
    mark: str = settings.decimal_mark
    if mark == "auto":
        points, commas = (fits["point"] & ~fits["comma"]).sum(), (fits["comma"] & ~fits["point"]).sum()
        doubtful = fits["point"] & fits["comma"] & bare.str.contains("," if point_is_usual else "[.,]")
        if points == commas and (points or doubtful.any()):
            example = column.filter(doubtful if doubtful.any() else fits["comma"] & ~fits["point"])[0]
            raise TableError(
                f"{column.name} has {example!r}, and the column does not show whether its decimal mark is "
                "a point or a comma; pass --set input.decimal_mark=point or --set input.decimal_mark=comma"
            )
        mark = "comma" if commas > points else "point"
    decimal, group = _MARKS[chosen(column.name, "decimal mark", mark)]
    plain = bare.str.replace_all(group, "", literal=True).str.replace(decimal, ".", literal=True)
    return pl.select(pl.when(fits[mark]).then(plain.cast(pl.Float64, strict=False))).to_series()
