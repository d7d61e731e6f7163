"""Published messages as data frames."""

from typing import Any

import polars as pl

_CAUSE = {"feature": pl.String, "observed": pl.Float64, "baseline": pl.Float64, "share": pl.Float64}
_DECISION: dict[str, Any] = {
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


def decisions_frame(lines: bytes) -> pl.DataFrame:
    """A row for each line of JSON."""
    frame = pl.read_ndjson(lines, schema=_DECISION) if lines else pl.DataFrame(schema=_DECISION)
    return frame.with_columns(pl.col("time").str.to_datetime("%FT%T%.fZ", time_unit="us", time_zone="UTC"))
