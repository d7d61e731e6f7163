"""Sets of complete binary trees, as the forest and the ranker both keep them.

`dim` and `split` are (trees, leaves) in heap order from 1: node i has children 2i and 2i + 1, and
leaf j is node leaves + j. A point goes right when its value is at least the split, so NaN goes left.
"""

import numpy as np
from numpy import uint64 as u64

from worker.numeric import Array, inner, kernel

LANES = 8
"""Points walked side by side. Their steps are independent, so the CPU overlaps them."""


@inner
def _step(points: Array, row: u64, dim: Array, split: Array, node: u64) -> u64:
    return node + node + u64(points[row, dim[node]] >= split[node])


@inner
def descend(points: Array, start: int, count: int, dim: Array, split: Array, leaves: Array) -> None:
    """Put in `leaves` (trees, LANES) the leaves of the `count` points from `start`."""
    trees, width = dim.shape
    p = u64(start)
    if count < LANES:
        for lane in range(count):
            leaves[:, lane] = 1
            while leaves[0, lane] < width:
                for tree in range(trees):
                    leaves[tree, lane] = _step(
                        points, p + u64(lane), dim[tree], split[tree], leaves[tree, lane]
                    )
    else:
        for tree in range(trees):
            dims, splits = dim[tree], split[tree]
            a = b = c = d = e = f = g = h = u64(1)
            while a < width:
                a, b = _step(points, p, dims, splits, a), _step(points, p + u64(1), dims, splits, b)
                c, d = _step(points, p + u64(2), dims, splits, c), _step(points, p + u64(3), dims, splits, d)
                e, f = _step(points, p + u64(4), dims, splits, e), _step(points, p + u64(5), dims, splits, f)
                g, h = _step(points, p + u64(6), dims, splits, g), _step(points, p + u64(7), dims, splits, h)
            for lane, node in enumerate((a, b, c, d, e, f, g, h)):
                leaves[tree, lane] = node
    for tree in range(trees):
        for lane in range(LANES):
            leaves[tree, lane] &= u64(width - 1)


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
