"""Whether one column tells the label, as one does that was written after the fraud was known."""

import numpy as np
import polars as pl

from worker.numeric import Array

_FEWEST = 5
"""Rows on each side. With fewer, a column may fit by chance."""
_NEARLY_ALL = 0.95
_CATEGORIES = 30


def gives_away(column: pl.Series, productive: Array) -> str | None:
    """How a column of text gives the label away, if it does. A column that is merely useful does not.

    >>> productive = np.arange(100) < 10
    >>> gives_away(pl.Series(["stolen"] * 6 + [None] * 94), productive)
    'it is filled only where the label is true'
    >>> gives_away(pl.Series(map(str, range(100))), productive)
    """
    positives = int(productive.sum())
    if min(positives, len(productive) - positives) < _FEWEST:
        return None
    filled = productive[column.is_not_null().to_numpy()]
    if len(filled) >= _FEWEST and filled.mean() >= _NEARLY_ALL and productive.mean() <= 0.5:
        return "it is filled only where the label is true"
    # The rarer side is the one that is hard to find.
    rare = productive if 2 * positives <= len(productive) else ~productive
    if _separates(_category_rates(column, rare), rare):
        return "its value tells the label on nearly every row"
    numbers = column.cast(pl.Float64, strict=False).fill_nan(None)
    serial = column.str.contains(r"^\d+$").all() and column.n_unique() == len(column)
    if numbers.count() == column.count() and not serial:
        for signed in numbers, -numbers:
            if _separates(signed.fill_null(-np.inf).to_numpy(), rare):
                return "one threshold on it tells the label on nearly every row"
    return None


def _category_rates(column: pl.Series, rare: Array) -> Array:
    """The share of `rare` among the rows with each row's value."""
    codes = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    counts = np.bincount(codes)
    if np.count_nonzero(counts) > min(_CATEGORIES, len(column) // _FEWEST):
        # Identifiers would fit any label, so they only count as the usual value or another.
        codes = (codes == counts.argmax()).astype(np.intp)
    rates: Array = np.bincount(codes, rare)[codes] / np.bincount(codes)[codes]
    return rates


def _separates(values: Array, rare: Array) -> bool:
    """Whether the rows above some threshold are nearly all of the rare ones, and nearly nothing else."""
    codes = np.unique(-values, return_inverse=True)[1]
    hits, above = np.cumsum(np.bincount(codes, rare)), np.cumsum(np.bincount(codes))
    return bool((hits >= _NEARLY_ALL * np.maximum(above, rare.sum())).any())
