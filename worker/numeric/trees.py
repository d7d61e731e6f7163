"""Sets of complete binary trees, as the forest and the ranker both keep them.

`dim` and `split` are (trees, leaves) in heap order from 1: node i has children 2i and 2i + 1, and
leaf j is node leaves + j. A point goes right when its value is at least the split, so NaN goes left.
"""

import numpy as np
from numpy import uint64 as u64

from worker.numeric import Array, inner, kernel

TILE = 128
"""Points taken down one tree before the next, so that they and the tree both stay in the nearest cache."""


@inner
def _step(point: Array, dim: Array, split: Array, node: u64) -> u64:
    return node + node + u64(point[dim[node]] >= split[node])


@inner
def descend(points: Array, dim: Array, split: Array, leaves: Array) -> None:
    """Put in `leaves` the leaf that each point reaches in one tree."""
    width, whole = u64(len(dim)), len(points) // 8 * 8
    # Eight walks side by side: their steps are independent, so the CPU overlaps them.
    for i in range(0, whole, 8):
        p = points[i : i + 8]
        a = b = c = d = e = f = g = h = u64(1)
        while a < width:
            a, b = _step(p[0], dim, split, a), _step(p[1], dim, split, b)
            c, d = _step(p[2], dim, split, c), _step(p[3], dim, split, d)
            e, f = _step(p[4], dim, split, e), _step(p[5], dim, split, f)
            g, h = _step(p[6], dim, split, g), _step(p[7], dim, split, h)
        for lane, node in enumerate((a, b, c, d, e, f, g, h)):
            leaves[i + lane] = node - width
    for i in range(whole, len(points)):
        node = u64(1)
        while node < width:
            node = _step(points[i], dim, split, node)
        leaves[i] = node - width


@kernel
def shapley(points: Array, baseline: Array, dim: Array, split: Array, values: Array) -> Array:
    """Each dimension's exact Shapley value in the sum of leaf `values`, against one baseline point.

    A row of the (points, dimensions) result adds up to the point's sum less the baseline's.
    """
    trees, width = dim.shape
    credit = np.zeros(points.shape)
    # A path forks where point and baseline part ways on a dimension that it has not forked on yet.
    fork_dim, took_point = np.zeros(32, np.int64), np.zeros(32, np.bool_)
    pending = np.zeros((32, 2), np.int64)
    for i in range(len(points)):
        for tree in range(trees):
            node, forks, waiting = 1, 0, 0
            while True:
                while node < width:
                    d = dim[tree, node]
                    right, baseline_right = (
                        points[i, d] >= split[tree, node],
                        baseline[d] >= split[tree, node],
                    )
                    if right != baseline_right:
                        fork = 0
                        while fork < forks and fork_dim[fork] != d:
                            fork += 1
                        if fork == forks:
                            fork_dim[fork], took_point[fork] = d, True
                            forks += 1
                            pending[waiting, 0], pending[waiting, 1] = 2 * node + baseline_right, forks
                            waiting += 1
                        right = right if took_point[fork] else baseline_right
                    node = 2 * node + right
                _share_out(values[tree, node - width], fork_dim, took_point, forks, credit[i])
                if waiting == 0:
                    break
                waiting -= 1
                node, forks = pending[waiting, 0], pending[waiting, 1]
                took_point[forks - 1] = False
    return credit


@inner
def _share_out(value: float, fork_dim: Array, took_point: Array, forks: int, credit: Array) -> None:
    """Credit a leaf reached only when the forks' dimensions come from the point, or not, as given."""
    present = 0
    for fork in range(forks):
        present += took_point[fork]
    arrangements = 1.0
    for k in range(present):
        arrangements *= (forks - k) / (k + 1)
    for fork in range(forks):
        credit[fork_dim[fork]] += value / (arrangements * (present if took_point[fork] else present - forks))
