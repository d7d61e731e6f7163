"""River's half-space trees, at the size of oddsmith's default forest."""

from functools import cache

import numpy as np
from river.anomaly import HalfSpaceTrees

from bench.rows import seconds
from worker.settings.engine import ForestSettings


def forest(seed: int = 0) -> HalfSpaceTrees:
    size = ForestSettings()
    return HalfSpaceTrees(n_trees=size.trees, height=size.depth, window_size=size.window, seed=seed)


def score_learn(model: HalfSpaceTrees, point: dict[int, float]) -> float:
    score = model.score_one(point)
    model.learn_one(point)
    return score


def points(rows: int, dimensions: int = 9) -> np.ndarray:
    return np.random.default_rng(0).beta(2, 5, (rows, dimensions))


@cache
def rate() -> float:
    """Points a second, once its trees are built, with the dictionaries made beforehand."""
    model, made = forest(), [dict(enumerate(point)) for point in points(30_000).tolist()]
    for point in made[:1000]:
        score_learn(model, point)
    return len(made) / seconds(lambda: [score_learn(model, point) for point in made])
