"""A refit: from frozen evidence to a log entry. It is slow, and touches nothing of the engine's."""

from contextlib import suppress

import msgspec

from worker.calibration.refusal import Refusal
from worker.engine.assess import assess, refused
from worker.engine.cohort import Cohort, weigh
from worker.engine.contest import Standing, contest, rankings
from worker.engine.entries import Refit
from worker.engine.evidence import Evidence
from worker.ranker import Ranker
from worker.wire.fit import Fit


def refit(evidence: Evidence) -> Refit:
    standing, ranker = Standing(None, 0, evidence.contested), None
    try:
        cohort = weigh(evidence)
        standing = contest(evidence, cohort)
        fit, state, ranker = _calibrate(evidence, cohort, standing)
    except Refusal as refusal:
        fit, state = refused(evidence, refusal)
    return Refit(
        tenant=evidence.tenant,
        shape=evidence.shape,
        evidence=evidence.offset,
        fit=msgspec.json.encode(fit),
        state=state,
        ranker=ranker.dumps() if ranker else None,
        judged=evidence.judged,
        contested=standing.contested,
        unseen=standing.unseen if ranker else 0,
    )


def _calibrate(evidence: Evidence, cohort: Cohort, standing: Standing) -> tuple[Fit, bytes, Ranker | None]:
    """The winner's fit, or the forest's if the ranker's is refused."""
    if ranker := standing.ranker:
        unseen = cohort.since(standing.unseen)
        with suppress(Refusal):
            return *assess(evidence, unseen, rankings(evidence, unseen, ranker), ranker.digest), ranker
    return *assess(evidence, cohort, rankings(evidence, cohort, None), None), None
