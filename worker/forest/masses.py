"""The forest's kernels. Only leaves are counted: a region's mass is the sum of the leaves under it.

`reference` (float64), `counts` (unsigned) and `votes` (uint16) are (trees, leaves); `roots` is (trees,).
"""

import numpy as np

from worker.numeric import Array, inner, kernel
from worker.numeric.portable import log
from worker.numeric.trees import TILE, descend

FULL_VOTE = 65_535
EMPTY = 2.0**-8
"""Added to every density, where uniform is 1, so that an empty region has a logarithm."""


@kernel
def walk(
    points: Array, dim: Array, split: Array, votes: Array, counts: Array, learn: bool, scores: Array
) -> int:
    """Score each point by its mean vote, and count it if `learn`.

    Returns the first row outside the unit cube, having changed nothing, or -1.
    """
    bad = first_outside(points)
    if bad >= 0:
        return bad
    leaves, totals = np.empty(TILE, np.uint64), np.zeros(len(points), np.int64)
    for start in range(0, len(points), TILE):
        tile, own = points[start : start + TILE], totals[start : start + TILE]
        for tree in range(len(dim)):
            descend(tile, dim[tree], split[tree], leaves)
            for i in range(len(tile)):
                own[i] += votes[tree, leaves[i]]
                counts[tree, leaves[i]] += learn
    for i, total in enumerate(totals):
        scores[i] = total / (len(dim) * FULL_VOTE)
    return -1


@inner
def first_outside(points: Array) -> int:
    for row in range(points.shape[0]):
        inside = True
        for column in range(points.shape[1]):
            inside &= (points[row, column] >= 0) & (points[row, column] <= 1)
        if not inside:
            return row
    return -1


@inner
def fold(
    reference: Array, roots: Array, counts: Array, filled: int, window: int, blend: float, surge: float
) -> None:
    """Blend the open window into the reference, in proportion to its fill, and empty it."""
    fill = filled / window
    for tree in range(len(roots)):
        masses, opened, added = reference[tree], counts[tree], float(filled)
        # The first window has no reference to be measured against.
        usual, cap = (filled / roots[tree], surge) if roots[tree] else (0.0, np.inf)
        for leaf in range(len(masses) if cap < np.inf else 0):
            added -= max(opened[leaf] - cap * (masses[leaf] * usual + 1), 0.0)
        for leaf in range(len(masses)):
            mass = masses[leaf] + blend * (
                min(opened[leaf], cap * (masses[leaf] * usual + 1)) - fill * masses[leaf]
            )
            # Left to decay, a mass would turn subnormal, and arithmetic on those is slow.
            masses[leaf], opened[leaf] = mass if mass > 1e-100 else 0.0, 0
        roots[tree] += blend * (added - fill * roots[tree])


@inner
def regions(leaves: Array, heap: Array) -> None:
    """Fill `heap` (2 * leaves) with the mass of every node of one tree."""
    width = len(leaves)
    for leaf in range(width):
        heap[width + leaf] = leaves[leaf]
    for node in range(width - 1, 0, -1):
        heap[node] = heap[2 * node] + heap[2 * node + 1]


@kernel
def stopped_masses(reference: Array, limit: float) -> Array:
    """For each leaf, mass times 2^depth where a descent stops: there, or sooner at `limit` of the root."""
    trees, width = reference.shape
    masses, heap = np.empty((trees, width)), np.empty(2 * width)
    for tree in range(trees):
        regions(reference[tree], heap)
        node, span, scale, leaf = 1, width, 1.0, 0
        while leaf < width:
            while span > 1 and heap[node] > limit * heap[1]:
                node, span, scale = 2 * node, span >> 1, 2 * scale
            for under in range(span):
                masses[tree, np.uint64(leaf + under)] = heap[node] * scale
            leaf, node = leaf + span, node + 1
            while not node & 1:  # up to the largest region that begins at the next leaf
                node, span, scale = node >> 1, 2 * span, scale / 2
    return masses


@inner
def cast_votes(masses: Array, roots: Array, votes: Array) -> None:
    """A vote is 0 in a leaf with all of its tree's mass, and rises as the mass's logarithm falls."""
    trees, width = masses.shape
    densest = log(width + EMPTY)
    scale = FULL_VOTE / (densest - log(EMPTY))
    for tree in range(trees):
        mass, vote, unit = -1.0, 0, 1 / roots[tree]
        for leaf in range(width):
            if masses[tree, leaf] != mass:
                mass = masses[tree, leaf]
                vote = int(min(max((densest - log(mass * unit + EMPTY)) * scale, 0), FULL_VOTE))
            votes[tree, leaf] = vote
