"""A refit: from frozen evidence to a log entry. It is slow, and touches nothing of the engine's."""

from contextlib import suppress

import msgspec

from worker.calibration.refusal import Refusal
from worker.engine.entries import Refit
from worker.ranker import Ranker
from worker.refit.build_fit import build_fit, refused
from worker.refit.evidence import Evidence
from worker.refit.ranker_selection import Selection, rankings, select_ranker
from worker.refit.weighting import Cohort, weigh
from worker.wire.fit import Fit


def refit(evidence: Evidence) -> Refit:
    selection, ranker = Selection(None, 0, evidence.contested), None
    try:
        cohort = weigh(evidence)
        selection = select_ranker(evidence, cohort)
        fit, state, ranker = _calibrate(evidence, cohort, selection)
    except Refusal as refusal:
        fit, state = refused(evidence, refusal)
    return Refit(
        tenant=evidence.tenant,
        shape=evidence.shape,
        evidence=evidence.offset,
        fit=msgspec.json.encode(fit),
        state=state,
        ranker=ranker.dumps() if ranker else None,
        inputs=tuple(evidence.columns) if ranker else (),
        judged=evidence.judged,
        contested=selection.contested,
        unseen=selection.unseen if ranker else 0,
    )


def _calibrate(evidence: Evidence, cohort: Cohort, selection: Selection) -> tuple[Fit, bytes, Ranker | None]:
    """The winner's fit, or the forest's if the ranker's is refused."""
    if ranker := selection.ranker:
        unseen = cohort.since(selection.unseen)
        with suppress(Refusal):
            return *build_fit(evidence, unseen, rankings(evidence, unseen, ranker), ranker.digest), ranker
    return *build_fit(evidence, cohort, rankings(evidence, cohort, None), None), None
