"""Boosted trees, trained by LightGBM and then kept and run as plain arrays."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from worker.numeric import Array, kernel
from worker.numeric.portable import sigmoid, six_places
from worker.numeric.trees import TILE, descend, shapley

FORMAT = 1
_SOFTENING = 4.0
"""Log-odds are divided by this, so that six decimal places still separate the rarest rankings."""
_MISSING = -1e30
_DEPTH = 5
_TRAINING = {
    "objective": "binary",
    "num_iterations": 60,
    "learning_rate": 0.16,
    "max_depth": _DEPTH,
    "num_leaves": 15,
    "max_bin": 127,
    "bin_construct_sample_cnt": 15_000,
    "min_data_in_leaf": 10,
    "lambda_l2": 10.0,
    "max_delta_step": 3.0,  # on a rare class the first Newton steps overshoot by far
    "feature_fraction": 0.5,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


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
    """The median of each feature in training, against which rankings are explained."""

    @classmethod
    def train(cls, features: ArrayLike, productive: ArrayLike, weight: ArrayLike | None = None) -> Self:
        import lightgbm

        table = np.nan_to_num(np.asarray(features, np.float32), nan=_MISSING)
        weights = np.ones(len(table)) if weight is None else np.asarray(weight, np.float64)
        data = lightgbm.Dataset(table, np.asarray(productive, np.float32), weight=weights, params=_TRAINING)
        trees = lightgbm.train(_TRAINING, data).dump_model()["tree_info"]
        shape = (len(trees), 1 << _DEPTH)
        typical = table[np.random.default_rng(0).choice(len(table), 1001, p=weights / weights.sum())]
        baseline = np.median(typical, axis=0)
        baseline[baseline == np.float32(_MISSING)] = np.nan
        ranker = cls(
            np.zeros(shape, np.uint8), np.zeros(shape, np.float32), np.zeros(shape, np.float32), baseline
        )
        for tree, grown in enumerate(trees):
            ranker._adopt(tree, 1, grown["tree_structure"])
        return ranker

    def rank(self, features: ArrayLike) -> Array:
        """Rankings, rounded to six places."""
        return _rank(self._checked(features), self.dim, self.split, self.values)

    def explain(self, features: ArrayLike) -> Array:
        """How much each feature adds to each row's log-odds over the baseline's, as exact Shapley values."""
        return shapley(self._checked(features), self.baseline, self.dim, self.split, self.values)

    def dumps(self) -> bytes:
        arrays = (self.dim, self.split, self.values, self.baseline)
        return msgspec.msgpack.encode([FORMAT, len(self.dim), *(array.tobytes() for array in arrays)])

    @classmethod
    def loads(cls, data: bytes) -> Self:
        version, trees, *parts = msgspec.msgpack.decode(data)
        if version != FORMAT:
            raise ValueError(f"this ranker has format {version}, and this release reads {FORMAT}")
        dim, split, values, baseline = map(np.frombuffer, map(bytearray, parts), ("u1", "<f4", "<f4", "<f4"))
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
        array = np.ascontiguousarray(features, np.float32)
        if array.ndim != 2 or array.shape[1] != len(self.baseline):
            raise ValueError(f"features must have the shape (rows, {len(self.baseline)}), not {array.shape}")
        return array

    def _adopt(self, tree: int, node: int, grown: dict[str, Any]) -> None:
        width = self.dim.shape[1]
        if node >= width:
            self.values[tree, node - width] = grown["leaf_value"]
        elif "leaf_value" in grown:
            self.split[tree, node] = np.nan  # nothing is at least NaN, so a short branch runs down the left
            self._adopt(tree, 2 * node, grown)
        else:
            # LightGBM goes right above its threshold, and we go right at or above ours.
            nearest = np.float32(grown["threshold"])
            above = (
                nearest if float(nearest) > grown["threshold"] else np.nextafter(nearest, np.float32(np.inf))
            )
            self.dim[tree, node], self.split[tree, node] = grown["split_feature"], above
            self._adopt(tree, 2 * node, grown["left_child"])
            self._adopt(tree, 2 * node + 1, grown["right_child"])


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
