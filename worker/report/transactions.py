"""The few transactions that a page shows: top alerts by account, and the largest frauds."""

from typing import Any

import polars as pl

from worker.report.folder import TIME, ReplayFolder

SHOWN = 8

_REVIEW: dict[str, Any] = {
    **dict.fromkeys(("tenant", "id", "account", "counterparty", "currency", "queue"), pl.String),
    **dict.fromkeys(("score", "ranking", "probability", "low", "high", "amount"), pl.Float64),
    "time": TIME,
    "alert": pl.Boolean,
    "causes": pl.List(pl.Struct({"share": pl.Float64, "text": pl.String})),
}

OWN_ALERT = pl.col("alert") & pl.col("queue").ne_missing("flagged")
MEASURED_FRAUD = pl.col("productive") & pl.col("measured")


def top_accounts(run: ReplayFolder, tenants: list[str], outcomes: pl.DataFrame | None) -> pl.DataFrame:
    """For each tenant, the accounts with the highest alerts: that alert, and counts of them all."""
    alerts = run.messages("reviews", _REVIEW, OWN_ALERT & pl.col("tenant").is_in(tenants))
    if outcomes is None:
        alerts = alerts.with_columns(productive=pl.lit(None, pl.Boolean))
    else:
        known = outcomes.select("tenant", "id", "time", "productive")
        alerts = alerts.join(known, ["tenant", "id", "time"], how="left", maintain_order="left")
    # A probability, a ranker's output and a score are three scales. Each alert is placed among its own kind,
    # so that a stretch with no fit has its share of the top.
    kind = "tenant", pl.col("probability").is_null(), pl.col("ranking") == pl.col("score")
    account = "tenant", "account"
    return (
        alerts.sort("probability", "ranking", descending=True, nulls_last=True, maintain_order=True)
        .with_columns(
            place=((pl.int_range(pl.len()) + 0.5) / pl.len()).over(*kind),
            alerts=pl.len().over(account),
            frauds=pl.col("productive").sum().over(account),
            harmless=(~pl.col("productive")).sum().over(account),
            first=pl.col("time").min().over(account),
            last=pl.col("time").max().over(account),
        )
        .sort("place", maintain_order=True)
        .unique(account, keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over("tenant") < SHOWN)
        .sort("probability", "score", descending=True, nulls_last=True, maintain_order=True)
    )


def largest(frauds: pl.DataFrame, count: int = SHOWN) -> list[dict[str, Any]]:
    """Amounts in different currencies cannot be compared, so the currencies take turns."""
    ordered = frauds.sort(pl.col("amount").abs(), descending=True, maintain_order=True)
    turns = ordered.sort(pl.int_range(pl.len()).over("currency"), maintain_order=True)
    return turns.head(count).sort("currency", maintain_order=True).to_dicts()
