"""Grows a new shape's forest from remembered decisions, as if it had seen the stream."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from worker.engine.state.decision_store import DecisionStore
from worker.engine.state.layouts import BACKFILL
from worker.engine.state.shape import Shape
from worker.features.axes import shared_axes
from worker.forest import Forest
from worker.numeric import Array, bfloat

_LONGEST_WINDOW = 500
"""Rows. A longer window is closed early, and counts for its part."""


@dataclass(frozen=True)
class Regrowth:
    """Remembered decisions in order, each repeated or left out so as to undo thinning."""

    shape: Shape
    places: Array
    """Their rows in the store."""
    values: Array
    """(places, the columns that the shape needs), in bfloat16."""

    @classmethod
    def of(cls, store: DecisionStore, shape: Shape, windows: int, *, latest: bool) -> Self:
        """At most so many windows' worth: the latest, or else from the whole store evenly."""
        most = windows * min(shape.window, _LONGEST_WINDOW)
        spans = store.having(shape.needs)
        if sum(map(len, spans)) < shape.window:
            spans = store.having(["score"])  # an axis that is missing from a row is at rest
        stride = 1 if latest else sum(map(len, spans)) // (2 * most) + 1
        thinned = (span[-most:] if latest else span[::stride] for span in spans)
        places = np.concatenate([np.arange(0), *(np.arange(s.start, s.stop, s.step) for s in thinned)])
        places = places[-most:] if latest else places
        places = places[store.rows["history"][places] != BACKFILL]
        stream = np.cumsum(1 / store.rows["kept"][places], dtype=np.float64)
        if len(places):
            places = places[np.searchsorted(stream, np.arange(0.5, stream[-1], max(stream[-1] / most, 1)))]
        return cls(shape, places, store.features(places, shape.needs))

    def forest(self) -> Forest:
        forest = self.shape.plant()
        for window in self.windows():
            forest.score_learn(window)
            forest.roll()
        return forest

    def scores(self, places: Array, values: Array) -> tuple[Array, Array]:
        """The scores of other rows, each from the forest as it would have been then.

        Rows from before it was warm get their scores from the forest as it ends, and are marked as early.
        """
        forest, points, scores = self.shape.plant(), self._points(values), np.full(len(places), np.nan)
        starts = [*np.searchsorted(places, self.places[:: self._step]), len(places)]
        for window, (start, stop) in zip(self.windows(), pairwise(starts), strict=True):
            scores[start:stop] = forest.score(points[start:stop])
            forest.score_learn(window)
            forest.roll()
        early = np.isnan(scores)
        scores[early] = forest.score(points[early])
        return scores, early

    @property
    def _step(self) -> int:
        return min(self.shape.window, _LONGEST_WINDOW)

    def windows(self) -> Iterator[Array]:
        points = self._points(self.values)
        return (points[start : start + self._step] for start in range(0, len(points), self._step))

    def _points(self, values: Array) -> Array:
        return shared_axes(self.shape.axes, self.shape.needs).coordinates(bfloat.unpack(values))
