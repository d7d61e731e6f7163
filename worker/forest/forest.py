"""Half-space trees (Tan, Ting and Liu, 2011) over the unit cube."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from worker.forest import masses
from worker.forest.geometry import Geometry
from worker.numeric import Array
from worker.numeric.arguments import number, numbers, whole
from worker.numeric.trees import shapley


class Forest:
    """Scores how empty a point's region of [0, 1]^dimensions has been: 0 is crowded, 1 is deserted.

    Points are scored against the reference and learned into the open window. Each full `window` folds into
    the reference at the rate `blend`. Scores are NaN until the first has. A descent stops at a region holding
    at most `limit` of the mass. With `surge`, one window adds to a leaf at most that many times its usual
    count, so that a burst cannot make itself normal.

    It sees only where points fall, so it misses what the coordinates squeeze together or leave out.

    >>> crowd = np.random.default_rng(0).uniform(0.1, 0.3, (2000, 3))
    >>> forest = Forest(3, window=500)
    >>> scores = forest.score_learn(crowd)
    >>> bool(np.isnan(scores[:500]).all())
    True
    >>> usual, strange = forest.score([[0.2, 0.2, 0.2], [0.9, 0.2, 0.9]])
    >>> bool(usual < strange)
    True
    """

    def __init__(
        self,
        dimensions: int,
        *,
        trees: int = 25,
        depth: int = 8,
        window: int = 500,
        blend: float = 0.02,
        limit: float = 0.005,
        surge: float = np.inf,
        seed: int = 0,
    ) -> None:
        self.window = window = whole(window, "window")
        self.blend, self.limit = number(blend, "blend"), number(limit, "limit")
        self.surge = number(surge, "surge")
        if not (1 <= window < 2**32 and 0 < self.blend <= 1 and 0 <= self.limit < 1 and self.surge >= 1):
            raise ValueError(
                "a forest needs 1 <= window < 2**32, 0 < blend <= 1, 0 <= limit < 1 and surge >= 1"
            )
        self.geometry = Geometry.plant(
            whole(dimensions, "dimensions"), whole(trees, "trees"), whole(depth, "depth"), whole(seed, "seed")
        )
        shape = self.geometry.dim.shape
        self.reference = np.zeros(shape)
        self.counts = np.zeros(shape, np.uint16 if window < 2**16 else np.uint32)
        # The totals are kept apart from the leaves, so that `sound` has something to compare.
        self.roots = np.zeros(shape[0])
        self.filled = 0
        self._votes = np.zeros(shape, np.uint16)
        self._has_reference = False

    @property
    def room(self) -> int:
        """How many more points will be scored against one reference."""
        return self.window - self.filled or self.window

    def score(self, points: ArrayLike) -> Array:
        """The scores of (rows, dimensions) points, learning nothing."""
        checked = self._checked(points)
        return self._walk(checked, False, np.empty(len(checked)))

    def score_learn(self, points: ArrayLike) -> Array:
        """Score each of (rows, dimensions) points, then learn it. How they are batched changes nothing."""
        checked = self._checked(points)
        scores = np.empty(len(checked))
        if len(checked) <= self.room:
            return self._walk(checked, True, scores)
        _refuse(checked, masses.first_outside(checked))
        start = 0
        while start < len(checked):
            stop = start + self.room
            self._walk(checked[start:stop], True, scores[start:stop])
            start = stop
        return scores

    def score_learn_one(self, point: ArrayLike) -> float:
        return float(self.score_learn((point,)).item())  # type: ignore[arg-type]

    def roll(self) -> None:
        """Close the open window now. A part-filled one counts for its part, and an empty one for nothing."""
        if self.filled:
            masses.fold(
                self.reference, self.roots, self.counts, self.filled, self.window, self.blend, self.surge
            )
            self.filled = 0
            self._cast_votes()

    def explain(self, points: ArrayLike, baseline: ArrayLike) -> Array:
        """How much each dimension adds to each point's score over the baseline's, as exact Shapley values.

        It uses the reference that scored the latest point, and gives NaN if there was none.
        """
        checked, origin = self._checked(points), self._checked(numbers(baseline, "baseline").reshape(1, -1))
        for each in (checked, origin):
            _refuse(each, masses.first_outside(each))
        if not self._has_reference:
            return np.full(checked.shape, np.nan)
        credit = shapley(checked, origin[0], self.geometry.dim, self.geometry.split, self._votes)
        return credit / (len(self.roots) * masses.FULL_VOTE)

    def sound(self) -> bool:
        """Whether the masses are finite, not negative, and add up to their root totals."""
        return bool(
            0 <= self.filled <= self.window
            and (self.counts.sum(axis=1) == self.filled).all()
            and (self.reference >= 0).all()
            and np.isfinite(self.roots).all()
            and (np.abs(self.reference.sum(axis=1) - self.roots) <= 1e-6 * np.maximum(1, self.roots)).all()
        )

    def state(self) -> dict[str, Any]:
        """What has been learned, not copied."""
        return {
            "reference": self.reference,
            "counts": self.counts,
            "roots": self.roots,
            "filled": self.filled,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take on the `state` of a forest like this one. If that is not sound, it stays as it was."""
        trial = copy(self)
        try:
            for name in ("reference", "counts", "roots"):
                own = getattr(self, name)
                setattr(trial, name, state[name].view(own.dtype).reshape(own.shape).copy())
            trial.filled = whole(state["filled"], "filled")
        except (AttributeError, LookupError, TypeError):
            raise ValueError("this is not the state of a forest") from None
        if not trial.sound():
            raise ValueError("the forest's masses do not add up to its root totals")
        vars(self).update(trial.state())
        self._cast_votes()

    def _cast_votes(self) -> None:
        self._has_reference = bool(self.roots[0] > 0)
        if self._has_reference:
            masses.cast_votes(masses.stopped_masses(self.reference, self.limit), self.roots, self._votes)

    def _checked(self, points: ArrayLike) -> Array:
        try:
            array = np.ascontiguousarray(points, np.float64)
        except (TypeError, OverflowError):
            raise ValueError("points must be real numbers") from None
        if array.ndim != 2 or array.shape[1] != self.geometry.dimensions:
            raise ValueError(
                f"points must have the shape (rows, {self.geometry.dimensions}), not {array.shape}"
            )
        return array

    def _walk(self, points: Array, learn: bool, scores: Array) -> Array:
        # A full window waits for the next point, so that `explain` still sees the reference behind the last.
        if self.filled == self.window:
            self.roll()
        geometry = self.geometry
        _refuse(
            points, masses.walk(points, geometry.dim, geometry.split, self._votes, self.counts, learn, scores)
        )
        self.filled += learn * len(points)
        if not self._has_reference:
            scores.fill(np.nan)
        return scores


def _refuse(points: Array, row: int) -> None:
    if row >= 0:
        raise ValueError(f"row {row} is {points[row].tolist()}, but every value must be within [0, 1]")
