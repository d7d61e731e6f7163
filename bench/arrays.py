"""The forest and the calibration, called from Python."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from bench.peers import river_forest
from bench.rows import Row, against, seconds
from worker.calibration import calibrate
from worker.forest import Forest

PEERS = {
    "isotonic": lambda score, productive: IsotonicRegression().fit(score, productive),
    "platt": lambda score, productive: LogisticRegression(C=1e9).fit(score[:, None], productive),
}


def rows(data: Path) -> Iterator[Row]:
    river, forest = river_forest.rate(), Forest(9)
    for size in (1_000_000, 10_000_000):
        rate = size / seconds(partial(forest.score_learn, river_forest.points(size)))
        yield against(f"Forest on an array of {size:,} points", rate, "River", river, 250)
    singles = list(river_forest.points(100_000))
    rate = len(singles) / seconds(lambda: list(map(forest.score_learn_one, singles)))
    yield against("Forest, one point a call", rate, "River", river, 5)

    for size in (1_000_000, 10_000_000):
        random = np.random.default_rng(0)
        score = random.beta(2, 5, size)
        productive = random.random(size) < score**3
        for method, peer in PEERS.items():
            ours = seconds(partial(calibrate, score, productive, method=method, shape="bench"))
            theirs = seconds(partial(peer, score, productive))
            yield against(
                f"{method.title()} fit on {size:,} rows", size / ours, "scikit-learn", size / theirs, 2
            )
