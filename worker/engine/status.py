"""Where a tenant stands, and what to do if its decisions have no probability."""

import msgspec
import numpy as np
from msgspec import Struct

from worker.engine.state.model import decode_fit
from worker.engine.tenant import Tenant
from worker.settings.duration import SECOND
from worker.wire.batch import UNJUDGED
from worker.wire.outgoing import REASONS

_NO_JUDGMENTS = "A fit needs judgments: answer the reviews or, with files, pass --judgments or --labels."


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


class _Verdict(Struct):
    """The one field of a fit that a census of all tenants reads."""

    drift: bool | None = None


_verdict = msgspec.json.Decoder(_Verdict).decode


def status(tenant: Tenant, at: int = 0) -> TenantStatus:
    model, rows = tenant.model, tenant.memory.table.used
    fit = decode_fit(model.fit) if model.fit else None
    reason, advice = missing(tenant, at)
    requests = rows.take(np.flatnonzero(rows["sampled"] | (rows["alert"] > 0)))
    return TenantStatus(
        tenant=tenant.name,
        transactions=int(tenant.clock["accepted"]),
        warm_up=min(model.learned / model.forest.window, 1.0),
        alert_share=model.budget.share,
        unanswered=int((requests["label"] == UNJUDGED).sum()),
        waiting=len(tenant.waiting),
        shape=model.shape,
        fit=fit.fit if fit else None,
        method=fit.method if fit else None,
        ranker=model.ranker is not None,
        fit_age=fit_age(tenant),
        drift=has_drifted(tenant),
        memory=tenant.nbytes,
        reason=reason,
        advice=advice,
    )


def fit_age(tenant: Tenant) -> float | None:
    return (tenant.now - tenant.model.fitted_at) / SECOND if tenant.model.fit else None


def has_drifted(tenant: Tenant) -> bool | None:
    return _verdict(tenant.model.fit).drift if tenant.model.fit else None


def missing(tenant: Tenant, at: int = 0) -> tuple[str | None, str | None]:
    """Why the next transaction would have no probability, and what to do. It comes no earlier than `at`."""
    model, heard_at, now = tenant.model, int(tenant.clock["heard_at"]), max(tenant.now, at)
    max_age = tenant.settings.calibration.max_age
    refusal = decode_fit(model.refusal).detail if model.refusal else None
    if not model.warm:
        return "warming", f"Send {model.forest.window - model.learned:,} more transactions."
    if not model.fit:
        hint = "Wait for the next refit." if heard_at else _NO_JUDGMENTS
        return REASONS[model.why], refusal or hint
    if now - heard_at > max_age:
        return "stale", f"No judgment has come for {max_age}. Send newer ones, or raise calibration.max_age."
    if now - model.vouched_at > max_age:
        return "stale", refusal
    return None, None
