"""What a report needs from a replay's folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import polars as pl

from worker.engine.status import TenantStatus
from worker.report.folder import TIME, Period, ReplayFolder, ReportError
from worker.report.transactions import MEASURED_FRAUD, OWN_ALERT, largest, top_accounts
from worker.settings import EngineSettings
from worker.settings.engine import ReviewSettings
from worker.wire.fit import Fit

TENANTS_LISTED = 200
TENANTS_DRAWN = 12

_DECISION: dict[str, Any] = {
    "tenant": pl.Categorical,
    "time": TIME,
    "score": pl.Float32,
    "ranking": pl.Float32,
    "probability": pl.Float32,
    "alert": pl.Boolean,
    "queue": pl.Categorical,
}


class PastFit(NamedTuple):
    time: datetime
    prevalence: float | None
    ranker: bool
    refused: str | None


@dataclass
class Tenant:
    """A tenant that gets charts."""

    status: TenantStatus
    review: ReviewSettings
    decisions: pl.DataFrame
    """Here `alert` is oddsmith's own, and `flagged` the team's."""
    backtest: dict[str, Any] | None
    accounts: list[dict[str, Any]]
    missed: list[dict[str, Any]]
    fit: Fit | None = None
    """The one in force at the end."""
    history: list[PastFit] = field(default_factory=list)

    @property
    def budget(self) -> float | None:
        """The share of transactions to alert on, unless a daily capacity takes its place."""
        return None if self.review.per_day else self.review.share

    @property
    def period(self) -> Period | None:
        return _period(self.decisions)

    def add_fit(self, fit: Fit) -> None:
        self.history.append(PastFit(fit.time, fit.prevalence, fit.ranker is not None, fit.refused))
        if fit.fit and fit.fit == self.status.fit and not self.status.reason:
            self.fit = fit


class Contents(NamedTuple):
    run: ReplayFolder
    period: Period | None
    listed: list[TenantStatus]
    drawn: dict[str, Tenant]


def read(run: ReplayFolder, chosen: Sequence[str] = ()) -> Contents:
    summary = run.summary
    if unknown := [name for name in chosen if name not in summary.tenants]:
        raise ReportError(f"{run.folder} has no tenant {unknown[0]!r}")
    listed = sorted(
        summary.tenants.values(),
        key=lambda status: (status.tenant not in chosen, -status.transactions, status.tenant),
    )
    names = [status.tenant for status in listed[: len(set(chosen)) or TENANTS_DRAWN]]

    decisions = run.messages("decisions", _DECISION).with_columns(
        alert=OWN_ALERT, flagged=pl.col("queue").eq_missing("flagged")
    )
    settings, outcomes = EngineSettings.from_dict(summary.settings), run.table("outcomes")
    if outcomes is not None and "measured" not in outcomes:  # the user's own judgments, under that name
        outcomes = None
    accounts = top_accounts(run, names, outcomes)
    drawn = {
        name: Tenant(
            summary.tenants[name],
            settings.of(name).review,
            decisions.filter(tenant=name),
            run.backtest(name),
            accounts.filter(tenant=name).to_dicts(),
            [] if outcomes is None else largest(outcomes.filter(MEASURED_FRAUD, alert=False, tenant=name)),
        )
        for name in names
    }
    with (run.folder / "fits.jsonl").open("rb") as lines:
        for fit in map(msgspec.json.Decoder(Fit).decode, lines):
            if fit.tenant in drawn:
                drawn[fit.tenant].add_fit(fit)
    return Contents(run, _period(decisions), listed[:TENANTS_LISTED], drawn)


def _period(decisions: pl.DataFrame) -> Period | None:
    return decisions.select(pl.min("time"), last=pl.max("time")).row(0) if len(decisions) else None
