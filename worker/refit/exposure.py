"""How much each row's silence says: the share of reports that would be in by its age."""

from typing import NamedTuple

import numpy as np

from worker.calibration.delays import DelayCurve
from worker.calibration.refusal import MIN_CLASS
from worker.numeric import Array
from worker.refit.evidence import Evidence
from worker.settings.duration import SECOND
from worker.wire.batch import PRODUCTIVE

_FEWEST_REPORTS = 20
_LEAST_SEEN, _WIDEST = 0.75, 1.25
"""A curve supports a probability once so much of it has surely been seen, and its bounds are this close."""
_APART = 4.0
"""Standard errors by which requested rows must be reported sooner to get a curve of their own."""


class Exposure(NamedTuple):
    share: Array
    """For each of the evidence's rows. It is 0 where nothing can be said."""
    reported: Array
    """Which rows were known to be productive at the time that `share` is for."""
    hastened: Array
    """Which rows have the quicker curve of those that reviewers see."""
    curve: DelayCurve

    @property
    def supported(self) -> bool:
        _, low, high = self.curve.seen
        return low >= _LEAST_SEEN and high <= _WIDEST * low


def exposure(evidence: Evidence, among: Array) -> Exposure | None:
    """From the reports `among` these rows. None while they are too few."""
    rows = evidence.rows
    time, requested = rows["time"], (rows["alert"] > 0) | rows["sampled"]
    known = np.where(
        rows["reported"] > 0, time + rows["reported"].astype(np.float64) * SECOND, rows["judged_at"]
    )
    productive = among & (rows["label"] == PRODUCTIVE)
    delay = np.maximum(known - time, SECOND)
    hastened = requested & _is_sooner(delay[productive & requested], delay[productive & ~requested])
    if (usual := productive & ~hastened).sum() < _FEWEST_REPORTS:
        return None
    # Reports may come in a weekly file, so silence counts only up to the latest. One date may be wrong.
    now = np.partition(known[usual], -3)[-3]
    share, reported, curves = np.zeros(len(rows)), np.zeros(len(rows), bool), []
    for own, until in ((among & ~hastened, now), (among & hastened, known[productive].max())):
        reports, age = own & productive & (known <= until), until - time
        if reports.any() and age[reports].max() > 0:
            longest = max(evidence.settings.labels.maturity, SECOND)
            curves.append(DelayCurve.fit(delay[reports], age[reports], 1 / rows["kept"][reports], longest))
            share[own], reported[reports] = curves[-1].exposure(age[own]), True
    if not curves:
        return None
    return Exposure(share, reported, hastened, curves[0])


def _is_sooner(requested: Array, others: Array) -> bool:
    if len(requested) < MIN_CLASS or len(others) < MIN_CLASS:
        return True  # a review is quicker than a report until the reports say otherwise
    first, second = np.log(requested), np.log(others)
    error = np.sqrt(first.var() / len(first) + second.var() / len(second))
    return bool(second.mean() - first.mean() > max(_APART * error, 0.1))
