"""A table's strings as a column of a batch."""

import io

import polars as pl

from worker.wire.json_column import JsonColumn

_ESCAPED = r'["\\\x00-\x1f]'


def lines_of(column: pl.Series) -> JsonColumn:
    """Strings as JSON, spelled exactly as the parser spells them."""
    if column.str.contains(_ESCAPED).any():
        return JsonColumn.of(column.to_list())
    written = io.BytesIO()
    column.to_frame().write_csv(written, include_header=False, quote_style="non_numeric", null_value="null")
    return JsonColumn.split(written.getvalue())
