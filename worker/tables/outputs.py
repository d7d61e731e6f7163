"""Published messages as data frames."""

from typing import Any, TypeVar

import polars as pl

_CAUSE = {"feature": pl.String, "observed": pl.Float64, "baseline": pl.Float64, "share": pl.Float64}
DECISION: dict[str, Any] = {
    **dict.fromkeys(("tenant", "id", "time"), pl.String),
    "sequence": pl.Int64,
    **dict.fromkeys(("score", "ranking", "probability"), pl.Float64),
    "reason": pl.String,
    **dict.fromkeys(("low", "high"), pl.Float64),
    "plausible": pl.List(pl.String),
    **dict.fromkeys(("alert", "sampled"), pl.Boolean),
    "queue": pl.String,
    "history": pl.Boolean,
    "propensity": pl.Float64,
    "causes": pl.List(pl.Struct(_CAUSE | {"text": pl.String})),
    **dict.fromkeys(("fit", "shape"), pl.String),
}
REJECTED: dict[str, Any] = {
    "source": pl.String,
    **dict.fromkeys(("partition", "offset"), pl.Int64),
    **dict.fromkeys(("tenant", "reason", "field", "message", "input"), pl.String),
}
_FORMULA = r"^([=+\-@\t\r])"

_Frame = TypeVar("_Frame", pl.DataFrame, pl.LazyFrame)


def decisions_frame(lines: bytes) -> pl.DataFrame:
    """A row for each line of JSON."""
    return with_times(pl.read_ndjson(lines, schema=DECISION) if lines else pl.DataFrame(schema=DECISION))


def with_times(decisions: _Frame) -> _Frame:
    # Given no format, polars guesses one for every time, which takes most of the reading.
    return decisions.with_columns(
        pl.col("time").str.to_datetime("%FT%T%.fZ", time_unit="us", time_zone="UTC")
    )


def for_spreadsheet(table: pl.LazyFrame) -> pl.LazyFrame:
    """Lists as words, and an apostrophe before any text that a spreadsheet would run as a formula."""
    if "causes" in table.collect_schema():
        share, text = pl.element().struct["share"], pl.element().struct["text"]
        cause = pl.format("{} ({}%)", text.str.strip_suffix("."), (100 * share).round().cast(pl.Int64))
        table = table.with_columns(
            pl.col("causes").list.eval(cause).list.join("; "), pl.col("plausible").list.join(" or ")
        )
    return table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
