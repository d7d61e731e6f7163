"""A refit: from frozen evidence to a log entry. It is slow, and touches nothing of the engine's."""

from contextlib import suppress

import msgspec
import numpy as np

from worker.calibration.drift import latest
from worker.calibration.refusal import Refusal
from worker.engine.entries import UNTRAINED, Refit
from worker.engine.tenant import Tenant
from worker.features.layout import feature_of
from worker.ranker import Ranker
from worker.refit.build_fit import build_fit, is_contradicted, refused
from worker.refit.evidence import Evidence, rescored
from worker.refit.ranker_selection import Selection, rankings, select_ranker, untaught
from worker.refit.weighting import Cohort, weigh
from worker.wire.fit import CONTRADICTED, Fit

_OWN_SHARE, _FEWEST_OWN, _MOST_OWN = 0.25, 20, 500
"""A new shape takes over once it can score this share of the productive rows, the latest, within limits."""


def refit(evidence: Evidence) -> Refit:
    """Under the shape that is to follow if the evidence allows, and otherwise under the one that serves."""
    if successor := evidence.successor:
        with suppress(Refusal):
            if _is_ready(successor):
                successor = rescored(successor)
                cohort = weigh(successor)
                selection = select_ranker(successor, cohort)
                return _entry(successor, selection, *_calibrate(successor, cohort, selection))
    selection = Selection(None, UNTRAINED, evidence.contested)
    try:
        cohort = weigh(evidence := rescored(evidence))
        selection = select_ranker(evidence, cohort)
        return _entry(evidence, selection, *_calibrate(evidence, cohort, selection))
    except Refusal as refusal:
        cause = refusal
        if is_contradicted(evidence):
            cause = Refusal(CONTRADICTED, f"the latest judgments contradict the last fit; {refusal.detail}")
        fit = refused(evidence.tenant, evidence.clock, evidence.shape, cause)
        return _entry(evidence, selection, fit, evidence.state, None)


def failed(tenant: Tenant, offset: int, error: Exception) -> Refit:
    """A refit that raised, as a refusal: the fit in force ages, and the tenant stays due."""
    fits, shape = tenant.fits, tenant.model.shape.digest
    detail = (
        f"the refit raised {type(error).__name__}, which is a fault in oddsmith; its log has the traceback"
    )
    fit = msgspec.json.encode(refused(tenant.name, tenant.clock.now, shape, Refusal("failed", detail)))
    return Refit(
        tenant.name,
        shape,
        offset,
        fit,
        fits.conformal_state,
        None,
        (),
        fits.fitted_on,
        fits.contested,
        UNTRAINED,
    )


def _is_ready(successor: Evidence) -> bool:
    cohort = weigh(successor)
    wanted = int(np.clip(_OWN_SHARE * cohort.productive.sum(), _FEWEST_OWN, _MOST_OWN))
    scorable = successor.calibrates[cohort.rows]
    return (
        bool(scorable[latest(cohort.productive, wanted) :].all())
        and cohort.take(scorable).partial <= cohort.partial
    )


def _entry(evidence: Evidence, selection: Selection, fit: Fit, state: bytes, ranker: Ranker | None) -> Refit:
    return Refit(
        tenant=evidence.tenant,
        shape=evidence.shape,
        evidence=evidence.offset,
        fit=msgspec.json.encode(fit),
        state=state,
        ranker=ranker.dumps() if ranker else None,
        inputs=tuple(map(feature_of, evidence.columns)) if ranker else (),
        judged=evidence.judged,
        contested=selection.contested,
        unseen=selection.unseen if ranker else UNTRAINED,
    )


def _calibrate(evidence: Evidence, cohort: Cohort, selection: Selection) -> tuple[Fit, bytes, Ranker | None]:
    """The winner's fit, or the forest's if the ranker's is refused."""
    cohort = cohort.take(evidence.calibrates[cohort.rows])
    if ranker := selection.ranker:
        unseen = untaught(evidence, cohort.take(cohort.time >= selection.since), selection.unseen)
        with suppress(Refusal):
            return *build_fit(evidence, unseen, rankings(evidence, unseen, ranker), ranker.digest), ranker
    return *build_fit(evidence, cohort, rankings(evidence, cohort, None), None), None
