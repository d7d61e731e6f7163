"""A calibration: fitted on judged scores, and readable only under the shape that it was fitted under."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from worker.calibration import checks
from worker.calibration.curve import METHODS, Curve, Method, digest, widest_limits
from worker.calibration.isotonic import through_centroids
from worker.calibration.logistic import Smoothing, logistic, platt_targets
from worker.calibration.refusal import CalibrationError, Refusal, require_floors
from worker.calibration.score_bins import ScoreBins
from worker.numeric import Array, arguments


def require_shape(fitted: str, live: str) -> None:
    """The shape gate: scores of another model do not mean what the fit learned."""
    if not (isinstance(fitted, str) and isinstance(live, str) and fitted and live):
        raise Refusal("no_shape", "a fit must name the shape of the model that gives the scores")
    if fitted != live:
        raise Refusal("shape_changed", f"fitted under shape {fitted[:12]}, and the live one is {live[:12]}")


@dataclass(frozen=True)
class Calibration:
    """A fit and the evidence behind it. It gives no probability until `under` binds it."""

    shape: str
    rows: int
    productive: int
    prevalence: float
    """The productive share, by weight."""
    brier: float
    """On the rows that it was fitted on, so it flatters the fit."""
    digest: str
    _curve: Curve

    def under(self, live_shape: str) -> "Reader":
        return Reader(self, live_shape)


class Reader:
    """A calibration that has passed the shape gate. Call it on scores."""

    def __init__(self, calibration: Calibration, live_shape: str) -> None:
        require_shape(calibration.shape, live_shape)
        self.curve, self.digest = calibration._curve, calibration.digest

    def __call__(self, score: ArrayLike) -> Array:
        return self.curve(checks.unit(score, "scores"))


def calibrate(
    score: ArrayLike,
    productive: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    shape: str,
    method: Method = "isotonic",
    smoothing: Smoothing | None = None,
) -> Calibration:
    """Fit a map from score to probability, or raise a `Refusal` that names what is missing.

    `shape` identifies the model that gave the scores. Rows whose score is NaN are left out, and the order of
    rows changes nothing. `isotonic` assumes only that probability rises with score, but follows the noise
    of a small sample. `platt` and `logit` are steady, and wrong where the truth is no sigmoid.

    `smoothing` says what a sigmoid's targets are smoothed by: `rows` (the default for `platt`), `none`
    (for `logit`), or `weights`. Use the last when weights undo sampling, as `rows` then invents events.

    >>> scores, judged = [0.2] * 20 + [0.8] * 10, [1] * 2 + [0] * 20 + [1] * 8
    >>> fit = calibrate(scores, judged, shape="model-1")
    >>> fit.under("model-1")([0.2, 0.5, 0.8]).round(3).tolist()
    [0.1, 0.45, 0.8]
    >>> fit.under("model-2")
    Traceback (most recent call last):
    worker.calibration.refusal.Refusal: shape_changed: fitted under shape model-1, and the live one is model-2
    """
    require_shape(shape, shape)
    if not isinstance(method, str) or method not in METHODS:
        raise Refusal("unknown_method", f"{method!r} is not one of {', '.join(METHODS)}")
    scores = arguments.column(score, "scores", error=CalibrationError)
    scored = np.isfinite(scores)
    if scored.all():
        scores, labels, weights = checks.binary(scores, productive, weight, "scores")
    else:
        checked = checks.binary(np.where(scored, scores, 0), productive, weight, "scores")
        scores, labels, weights = (column[scored] for column in checked)
    rows, hits = len(scores), int(np.count_nonzero(labels))
    require_floors(rows, hits)

    bins = ScoreBins.of(scores, labels, weights)
    total, positive = float(bins.weight.sum()), float(bins.positive.sum())
    targets = {
        "rows": platt_targets(hits, rows - hits),
        "weights": platt_targets(positive, total - positive),
        "none": (0.0, 1.0),
    }
    if smoothing is None:
        smoothing = "rows" if method == "platt" else "none"
    if not isinstance(smoothing, str) or smoothing not in targets:
        raise CalibrationError(f"smoothing must be one of {', '.join(targets)}, not {smoothing!r}")
    if method == "isotonic":
        curve = through_centroids(bins)
    else:
        curve = logistic(bins, method, targets[smoothing], widest_limits(bins.first))

    p = curve(bins.first)
    brier = (float((p * (p * bins.weight - 2 * bins.positive)).sum()) + positive) / total
    numbers = (rows, hits, curve.slope, curve.intercept, *curve.scores, *curve.probabilities)
    numbers += curve.limits if method == "logit" else ()
    identity = digest(("oddsmith-calibration-1", shape, method), numbers)
    return Calibration(shape, rows, hits, positive / total, max(brier, 0.0), identity, curve)
