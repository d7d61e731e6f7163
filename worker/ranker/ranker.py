"""Boosted trees, trained by LightGBM and then kept and run as plain arrays."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from worker.numeric import Array, arguments, kernel
from worker.numeric.portable import sigmoid, six_places
from worker.numeric.trees import TILE, descend, shapley

FORMAT = 1
_MOST_FEATURES = 1024
_HEAVIEST = 1e30
"""LightGBM holds weights in single precision."""
_STEPS, _RISE = 12 * 31, 24.0
"""Of a staircase: its steps in each column, 31 to a tree, and the log-odds from its foot to its top."""
_SOFTENING = 4.0
"""Log-odds are divided by this, so that six decimal places still separate the rarest rankings."""


@dataclass(frozen=True, slots=True)
class Ranker:
    """Maps (rows, features) to a ranking in (0, 1). NaN is a missing value.

    The ranking is no probability: calibrate it, on rows that the ranker was not trained on.

    >>> features = np.random.default_rng(0).random((2000, 3))
    >>> ranker = Ranker.train(features, features[:, 1] > 0.9)
    >>> low, high = Ranker.loads(ranker.dumps()).rank([[0.5, 0.2, 0.5], [0.5, 0.95, 0.5]])
    >>> bool(low < high)
    True
    """

    dim: Array
    split: Array
    values: Array
    """With `dim` and `split`, the trees, laid out as `worker.numeric.trees` describes."""
    baseline: Array
    """What rankings are explained against: unless it is replaced, each feature's median in training."""

    @classmethod
    def train(
        cls,
        features: ArrayLike,
        productive: ArrayLike,
        weight: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Self:
        """A row counts as `weight` rows, so weights far below 1 leave too little to learn from.

        `exposure` is the chance that a row would be labelled productive by now, if it were.
        """
        from worker.ranker.training import train

        table = arguments.numbers(features, "features")
        if table.ndim != 2 or not 1 <= table.shape[1] <= _MOST_FEATURES:
            raise ValueError(f"features must have the shape (rows, 1 to {_MOST_FEATURES}), not {table.shape}")
        labels = arguments.labels(productive, len(table), 2)
        weights = arguments.weights(weight, len(table), zero=True)
        shares = (
            np.ones(len(table)) if exposure is None else arguments.column(exposure, "exposure", len(table))
        )
        if not ((shares > 0) & (shares <= 1)).all():
            raise ValueError("exposure must be over 0 and at most 1")
        if not weights.all():
            table, labels, weights, shares = (each[weights > 0] for each in (table, labels, weights, shares))
        if labels.all() or not labels.any():
            raise ValueError("training needs both productive and unproductive rows")
        if weights.max() > _HEAVIEST:
            raise ValueError(f"weights must be at most {_HEAVIEST}")
        return cls(*train(table, labels, weights, shares))

    @classmethod
    def staircase(cls, features: Array, columns: Sequence[int]) -> Self:
        """A ranker that needs no labels, and rises with each of these columns. A missing value is lowest.

        Its steps lie between the values in `features`, and crowd toward the top, where alerts are.
        """
        above = np.geomspace(1, 1e-4, _STEPS // 2)
        levels = np.concatenate([1 - above, np.linspace(0, 1, _STEPS // 2)])
        nodes = np.arange(1, 32)
        depth = np.log2(nodes).astype(int)
        in_order = (2 * (nodes - 2**depth) + 1) * 2 ** (4 - depth) - 1
        steps = np.nanquantile(features[:, columns], np.sort(levels), axis=0, method="lower").T.reshape(
            -1, 31
        )
        split = np.column_stack([steps[:, 0], steps[:, in_order]]).astype(np.float32)
        dim = np.repeat(np.array(columns, np.uint16), split.size // len(columns)).reshape(split.shape)
        values = np.tile((np.arange(32) / 31 - 0.5) * _RISE / len(split), (len(split), 1)).astype(np.float32)
        return cls(dim, split, values, np.full(features.shape[1], np.nan, np.float32))

    def rank(self, features: ArrayLike) -> Array:
        """Rankings, rounded to six places."""
        return _rank(self._checked(features), self.dim, self.split, self.values)

    def explain(self, features: ArrayLike) -> Array:
        """How much each feature adds to each row's log-odds over the baseline's, as exact Shapley values."""
        return shapley(self._checked(features), self.baseline, self.dim, self.split, self.values)

    def over(self, inputs: Sequence[str], columns: Sequence[str]) -> Self:
        """The same ranker, which was trained on the features named `inputs`, for rows of `columns`."""
        places = np.array([columns.index(name) for name in inputs], np.int64)
        if not len(set(inputs)) == len(inputs) == len(self.baseline):
            raise ValueError(f"inputs must name {len(self.baseline)} features")
        baseline = np.full(len(columns), np.nan, np.float32)
        baseline[places] = self.baseline
        return type(self)(places[self.dim].astype(np.uint16), self.split, self.values, baseline)

    def dumps(self) -> bytes:
        arrays = (self.dim.astype(_stored_dim(len(self.baseline))), self.split, self.values, self.baseline)
        return msgspec.msgpack.encode([FORMAT, len(self.dim), *(array.tobytes() for array in arrays)])

    @classmethod
    def loads(cls, data: bytes) -> Self:
        try:
            version, *fields = msgspec.msgpack.decode(data, type=list)
            if version != FORMAT:
                raise ValueError(f"this ranker has format {version}, and this release reads {FORMAT}")
            trees, *parts = msgspec.convert(fields, tuple[int, bytearray, bytearray, bytearray, bytearray])
        except (TypeError, msgspec.DecodeError):
            raise ValueError("this ranker is damaged") from None
        split, values, baseline = (np.frombuffer(part, "<f4") for part in parts[1:])
        dim = np.frombuffer(parts[0], _stored_dim(len(baseline))).astype(np.uint16)
        ranker = cls(dim.reshape(trees, -1), split.reshape(trees, -1), values.reshape(trees, -1), baseline)
        width = ranker.dim.shape[1]
        if not (
            len(dim) == len(split) == len(values) and width.bit_count() == 1 and dim.max() < len(baseline)
        ):
            raise ValueError("this ranker is damaged")
        return ranker

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.dumps()).hexdigest()

    def _checked(self, features: ArrayLike) -> Array:
        try:
            array = np.ascontiguousarray(features, np.float32)
        except (TypeError, OverflowError):
            raise ValueError("features must be real numbers") from None
        if array.ndim != 2 or array.shape[1] != len(self.baseline):
            raise ValueError(f"features must have the shape (rows, {len(self.baseline)}), not {array.shape}")
        return array


def _stored_dim(features: int) -> str:
    return "u1" if features <= 256 else "<u2"


@kernel
def _rank(features: Array, dim: Array, split: Array, values: Array) -> Array:
    rankings, leaves = np.zeros(len(features)), np.empty(TILE, np.uint64)
    for start in range(0, len(features), TILE):
        tile, log_odds = features[start : start + TILE], rankings[start : start + TILE]
        for tree in range(len(dim)):
            descend(tile, dim[tree], split[tree], leaves)
            for i in range(len(tile)):
                log_odds[i] += values[tree, leaves[i]]
    for i, total in enumerate(rankings):
        rankings[i] = six_places(sigmoid(total / _SOFTENING))
    return rankings
