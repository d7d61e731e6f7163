"""What a report needs from a replay's folder."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import polars as pl

from worker.engine.status import TenantStatus
from worker.errors import OddsmithError
from worker.settings import EngineSettings
from worker.wire.fit import Fit
from worker.wire.outgoing import Review

TENANTS_LISTED = 200
TENANTS_DRAWN = 12
ALERTS_SHOWN = 8

_DECISION: dict[str, Any] = {
    "tenant": pl.Categorical,
    "time": pl.Datetime("us", "UTC"),
    "score": pl.Float32,
    "ranking": pl.Float32,
    "probability": pl.Float32,
    "alert": pl.Boolean,
}

Message = TypeVar("Message")


class ReportError(OddsmithError):
    pass


class Summary(msgspec.Struct):
    version: int
    decisions: int
    reviews: int
    rejected: int
    rejections: dict[str, int]
    settings: dict[str, Any]
    tenants: dict[str, TenantStatus]
    backtest: dict[str, Any] | None = None


class PastFit(NamedTuple):
    time: datetime
    prevalence: float | None
    ranker: bool
    refused: str | None


@dataclass
class Tenant:
    """A tenant that gets charts."""

    status: TenantStatus
    budget: float
    decisions: pl.DataFrame
    backtest: dict[str, Any] | None
    fit: Fit | None = None
    """The one in force at the end."""
    history: list[PastFit] = field(default_factory=list)
    alerts: dict[str, Review] = field(default_factory=dict)
    """The highest alert of each of a few accounts."""

    def top_alerts(self) -> list[Review]:
        return heapq.nlargest(ALERTS_SHOWN, self.alerts.values(), key=_height)

    def add_alert(self, alert: Review) -> None:
        self.alerts[alert.account] = max(self.alerts.get(alert.account, alert), alert, key=_height)
        if len(self.alerts) > 4 * ALERTS_SHOWN:
            self.alerts = {kept.account: kept for kept in self.top_alerts()}

    def add_fit(self, fit: Fit) -> None:
        self.history.append(PastFit(fit.time, fit.prevalence, fit.ranker is not None, fit.refused))
        if fit.fit and fit.fit == self.status.fit and not self.status.reason:
            self.fit = fit


class Replayed(NamedTuple):
    name: str
    summary: Summary
    listed: list[TenantStatus]
    drawn: dict[str, Tenant]


def read(folder: Path, chosen: Sequence[str] = ()) -> Replayed:
    try:
        return _read(folder, chosen)
    except FileNotFoundError as error:
        raise ReportError(f"{folder} is not the --out folder of a finished replay: {error}") from None
    except (msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise ReportError(f"{folder} is damaged, or from another release; replay again: {error}") from None


def _read(folder: Path, chosen: Sequence[str]) -> Replayed:
    summary = msgspec.json.decode((folder / "summary.json").read_bytes(), type=Summary)
    if summary.version != 1:
        raise ReportError(f"{folder} has format {summary.version} and this release reads 1; upgrade oddsmith")
    if unknown := [name for name in chosen if name not in summary.tenants]:
        raise ReportError(f"{folder} has no tenant {unknown[0]!r}")
    largest = sorted(
        summary.tenants.values(),
        key=lambda status: (status.tenant not in chosen, -status.transactions, status.tenant),
    )
    names = [status.tenant for status in largest[: len(set(chosen)) or TENANTS_DRAWN]]

    scan = (
        pl.scan_ndjson(folder / "decisions.jsonl", schema=_DECISION)
        if summary.decisions
        else pl.LazyFrame(schema=_DECISION)
    )
    decisions = scan.filter(pl.col("tenant").cast(pl.String).is_in(names)).collect(engine="streaming")
    settings = EngineSettings.from_dict(summary.settings)
    backtests = (summary.backtest or {}).get("tenants", {})
    drawn = {
        name: Tenant(
            summary.tenants[name],
            settings.of(name).review.share,
            decisions.filter(tenant=name),
            backtests.get(name),
        )
        for name in names
    }
    for fit in _messages(folder / "fits.jsonl", Fit):
        if fit.tenant in drawn:
            drawn[fit.tenant].add_fit(fit)
    for review in _messages(folder / "reviews.jsonl", Review):
        if review.alert and review.tenant in drawn:
            drawn[review.tenant].add_alert(review)
    return Replayed(folder.resolve().name, summary, largest[:TENANTS_LISTED], drawn)


def _messages(path: Path, kind: type[Message]) -> Iterator[Message]:
    with path.open("rb") as lines:
        yield from map(msgspec.json.Decoder(kind).decode, lines)


def _height(alert: Review) -> tuple[float, float]:
    return alert.probability or 0, alert.ranking or 0
