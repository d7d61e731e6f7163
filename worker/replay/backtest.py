"""Judgments made from a label column."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from worker.numeric import Array
from worker.settings import Duration, EngineSettings
from worker.settings.duration import DAY, SECOND
from worker.settings.section import merge
from worker.tables import NO_TIME, Dataset
from worker.wire.batch import JUDGMENT, PRODUCTIVE, UNJUDGED, UNPRODUCTIVE, Batch

_USUAL_DELAY = Duration(7 * DAY)
_USUAL_REVIEW = Duration(DAY)


@dataclass(frozen=True)
class Backtest:
    judge: Literal["selected", "all", "both"] = "selected"
    """What is judged: what the engine asks for; everything; or the first and all that is productive."""
    delay: Duration | None = None
    """How late a label with no time of its own comes, and when silence matures."""
    measure_from: int = 0
    """The figures leave out this much of the start."""
    review_delay: Duration = _USUAL_REVIEW
    """How late a review comes, under `both`."""

    def maturity(self, dataset: Dataset) -> Duration:
        """The delay; without one, the longest that the labels' own times show, or a week."""
        if self.delay is not None:
            return self.delay
        if dataset.label_times is None or not (timed := dataset.label_times != NO_TIME).any():
            return _USUAL_DELAY
        longest = max(int((dataset.label_times[timed] - dataset.batch.rows["time"][timed]).max()), 0)
        return Duration(-(-longest // SECOND) * SECOND)

    def settings(self, settings: EngineSettings, dataset: Dataset) -> EngineSettings:
        maturity = self.maturity(dataset)
        implied = {
            "labels": {"maturity": str(maturity)} | ({"coverage": "all"} if self.judge == "all" else {}),
            "memory": {"horizon": str(Duration(max(settings.memory.horizon, maturity + 30 * DAY)))},
        }
        return EngineSettings.from_dict(merge(settings.engine().to_dict(), implied))

    def judgments(self, dataset: Dataset, labels: Array) -> Batch:
        """A judgment for each row, at the time when its label arrives."""
        batch = dataset.batch
        rows = np.zeros(len(batch), JUDGMENT)
        for name in ("tenant", "origin", "offset"):
            rows[name] = batch.rows[name]
        time = batch.rows["time"]
        rows["time"], rows["label"], rows["weight"] = time + self.maturity(dataset), labels, 1
        if (own := dataset.label_times) is not None:
            rows["time"] = np.where(own == NO_TIME, rows["time"], np.maximum(own, time))
        return Batch(batch.tenants, batch.origins, rows, {"id": batch.texts["id"]})

    def planned(self, dataset: Dataset, labels: Array) -> tuple[Batch, Array, Array]:
        """The judgments that may be made, each one's row of the data set, and whether it needs a request."""
        judgments, rows = self.judgments(dataset, labels), np.flatnonzero(labels != UNJUDGED)
        if self.judge != "both":
            whole = len(rows) == len(labels)
            return judgments if whole else judgments.take(rows), rows, np.full(len(rows), self.judge != "all")
        subjects = np.concatenate([rows, np.flatnonzero(labels == PRODUCTIVE)])
        judgments, reviews = judgments.take(subjects), np.arange(len(subjects)) < len(rows)
        judgments.rows["time"][reviews] = dataset.batch.rows["time"][rows] + self.review_delay
        judgments.rows["outcome"] = ~reviews
        return judgments, subjects, reviews

    def known(self, dataset: Dataset, now: int) -> Batch:
        """The judgments to believe at `now`. No row is cleared while it could yet be reported."""
        labels = np.full(len(dataset.batch), UNJUDGED) if dataset.labels is None else dataset.labels
        judgments = self.judgments(dataset, labels)
        if dataset.label_times is not None:  # the file shows when it was written
            now = min(now, max(dataset.label_times.max(), dataset.batch.rows["time"].max()))
        premature = (labels == UNPRODUCTIVE) & (judgments.rows["time"] > now)
        return judgments.take(np.flatnonzero((labels != UNJUDGED) & ~premature))

    def measured(self, dataset: Dataset) -> Array:
        """Which rows the figures cover."""
        time = dataset.batch.rows["time"]
        if not len(time):
            return np.zeros(0, bool)
        # Real labels of the last days are incomplete: their chargebacks are still to come.
        last = time[-1] - (0 if dataset.label_times is None else self.maturity(dataset))
        measured: Array = (time >= time[0] // DAY * DAY + self.measure_from) & (time <= last)
        return measured
