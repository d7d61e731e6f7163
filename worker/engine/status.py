"""Where a tenant stands, and what to do if its decisions have no probability."""

import msgspec
from msgspec import Struct

from worker.engine.tenant import Tenant
from worker.numeric import Array, inner
from worker.settings.duration import SECOND
from worker.wire.batch import UNJUDGED
from worker.wire.outgoing import REASONS

_NO_JUDGMENTS = (
    "A fit needs judgments: answer the reviews or, with files, pass --judgments, or --labels with a "
    "--label-delay shorter than the file."
)
_NO_REFIT_YET = (
    "No refit has seen its judgments yet. A worker runs one soon; a replay needs later transactions."
)
_TOO_FEW = ". Answer more reviews: more transactions bring more, and so does a higher review.share."


class TenantStatus(Struct):
    tenant: str
    transactions: int
    warm_up: float
    """From 0 to 1."""
    alert_share: float | None
    unanswered: int
    """Remembered requests for review that have no judgment."""
    waiting: int
    """Judgments that wait for their time or their transaction."""
    shape: str
    fit: str | None
    method: str | None
    ranker: bool
    fit_age: float | None
    """Seconds on the tenant's clock."""
    drift: bool | None
    memory: int
    """Bytes that count against the ceiling."""
    reason: str | None
    advice: str | None
    next_shape: str | None = None
    """The shape that the settings ask for, while `shape` still serves."""
    backfilled: int = 0
    """Of `transactions`, those that were taken for a backfill."""
    turned_away: int = 0
    """Transactions at `review.certain` or above that found no room under `review.per_day`."""
    baseline: bool = False
    """Whether the ranker is just the signal that `ranker.baseline` names."""
    found: float | None = None
    placed: float | None = None
    """The shares of recent judgments that found their transaction, and that went by their own identifiers."""
    ceiling: int | None = None
    """In bytes. The summaries of release 0.1 lack it."""


class _Summary(Struct):
    """The few fields of a fit that a status reads. Decoding its tables would take ten times as long."""

    fit: str | None = None
    method: str | None = None
    drift: bool | None = None
    refused: str | None = None
    detail: str | None = None


_summary = msgspec.json.Decoder(_Summary).decode


def status(tenant: Tenant, at: int = 0) -> TenantStatus:
    model, fits, clock = tenant.model, tenant.fits, tenant.clock
    fit, (reason, advice) = _summary(fits.fit or b"{}"), _missing(tenant, at)
    return TenantStatus(
        tenant=tenant.name,
        transactions=clock["accepted"],
        warm_up=min(model.learned / model.shape.window, 1.0),
        alert_share=tenant.budget.share,
        unanswered=_unanswered(tenant.decisions.rows),
        waiting=len(tenant.judgments),
        shape=model.shape.digest,
        fit=fit.fit,
        method=fit.method,
        ranker=fits.ranker is not None,
        fit_age=(clock.now - fits.fitted_at) / SECOND if fits.fit else None,
        drift=fit.drift,
        memory=tenant.nbytes,
        ceiling=tenant.settings.memory.ceiling,
        reason=reason,
        advice=advice,
        next_shape=model.successor.digest if model.successor else None,
        backfilled=clock["backfilled"],
        turned_away=tenant.budget.turned_away,
        baseline=fits.ranker is not None and not fits.trained,
        found=clock.share("found"),
        placed=clock.share("placed"),
    )


@inner
def _unanswered(rows: Array) -> int:
    count = 0
    for row in rows:
        count += (row.alert > 0 or row.sampled) and row.label == UNJUDGED
    return count


def _missing(tenant: Tenant, at: int) -> tuple[str | None, str | None]:
    """Why the next transaction would have no probability, and what to do. It comes no earlier than `at`."""
    model, joined_at, now = tenant.model, tenant.clock["joined_at"], max(tenant.clock.now, at)
    max_age = tenant.settings.calibration.max_age
    refusal = _refusal(tenant)
    if not model.warm:
        return "warming", f"Send {model.shape.window - model.learned:,} more transactions."
    if not tenant.fits.fit:
        hint = _NO_REFIT_YET if joined_at else _NO_JUDGMENTS
        return REASONS[tenant.fits.why], refusal or hint
    if tenant.is_stale(at):
        silence = f"No judgment has come for {max_age}. Send newer ones, or raise calibration.max_age."
        return "stale", silence if now - joined_at > max_age else refusal
    return None, None


def _refusal(tenant: Tenant) -> str | None:
    if not tenant.fits.refusal:
        return None
    fit = _summary(tenant.fits.refusal)
    if fit.refused in ("too_few", "one_class") and tenant.settings.labels.coverage == "requested":
        return f"{fit.detail}{_TOO_FEW}"
    return fit.detail
