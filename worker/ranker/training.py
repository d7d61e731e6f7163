"""Boosting by LightGBM, and its trees as the arrays that a Ranker runs."""

from typing import Any

import lightgbm
import numpy as np

from worker.numeric import Array

_MISSING = -1e30
_DEPTH = 5
_TRAINING = {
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


def train(
    features: Array, productive: Array, weights: Array, exposure: Array
) -> tuple[Array, Array, Array, Array]:
    """A Ranker's `dim`, `split`, `values` and `baseline`."""
    # A ranker sends a missing value left at every split, so no value may lie below it.
    table = np.fmax(np.minimum(features, np.finfo(np.float32).max), _MISSING).astype(np.float32)
    hits = np.asarray(productive, np.float64)
    exposure = np.where(hits, 1, exposure)
    start = np.log((weights * hits).sum() / (weights * exposure * (1 - hits)).sum())

    def slopes(log_odds: Array, _: object) -> tuple[Array, Array]:
        """Of the loss, when a row is labelled productive with the chance exposure * probability."""
        p = 1 / (1 + np.exp(-(log_odds + start).clip(-30, 30)))
        counted = weights * exposure * (1 - p) / (1 - exposure * p)
        return counted * (p - hits), counted * p * (1 - p)

    data = lightgbm.Dataset(table, hits, params=_TRAINING | {"feature_pre_filter": False})
    trees = lightgbm.train(_TRAINING | {"objective": slopes}, data).dump_model()["tree_info"]
    typical = table[np.random.default_rng(0).choice(len(table), 1001, p=weights / weights.sum())]
    baseline = np.median(typical, axis=0)
    baseline[baseline == np.float32(_MISSING)] = np.nan
    dim = np.zeros((len(trees), 1 << _DEPTH), np.uint16)
    split, values = np.zeros((2, *dim.shape), np.float32)
    for tree, grown in enumerate(trees):
        _copy(grown["tree_structure"], 1, dim[tree], split[tree], values[tree])
    values[0] += start
    return dim, split, values, baseline


def _copy(grown: dict[str, Any], node: int, dim: Array, split: Array, values: Array) -> None:
    if node >= len(dim):
        values[node - len(dim)] = grown["leaf_value"]
    elif "leaf_value" in grown:
        split[node] = np.nan  # nothing is at least NaN, so a short branch runs down the left
        _copy(grown, 2 * node, dim, split, values)
    else:
        # LightGBM goes right above its threshold, and we go right at or above ours.
        nearest = np.float32(grown["threshold"])
        above = nearest if float(nearest) > grown["threshold"] else np.nextafter(nearest, np.float32(np.inf))
        dim[node], split[node] = grown["split_feature"], above
        _copy(grown["left_child"], 2 * node, dim, split, values)
        _copy(grown["right_child"], 2 * node + 1, dim, split, values)
