"""The forest's kernels. Only leaves are counted: a region's mass is the sum of the leaves under it.

`reference` (float64), `counts` (unsigned) and `votes` (uint16) are (trees, leaves); `roots` is (trees,).
"""

import numpy as np

from worker.numeric import Array, inner, kernel
from worker.numeric.portable import log
from worker.numeric.trees import LANES, descend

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
    trees = len(dim)
    leaves = np.zeros((trees, LANES), np.uint64)
    for start in range(0, len(points), LANES):
        count = min(LANES, len(points) - start)
        descend(points, start, count, dim, split, leaves)
        for lane in range(count):
            total = 0
            for tree in range(trees):
                total += votes[tree, leaves[tree, lane]]
                counts[tree, leaves[tree, lane]] += learn
            scores[start + lane] = total / (trees * FULL_VOTE)
    return -1


@inner
def first_outside(points: Array) -> int:
    for row in range(points.shape[0]):
        for value in points[row]:
            if not 0 <= value <= 1:
                return row
    return -1


@inner
def fold(
    reference: Array, roots: Array, counts: Array, filled: int, window: int, blend: float, surge: float
) -> None:
    """Blend the open window into the reference, in proportion to its fill, and empty it."""
    fill = filled / window
    for tree in range(len(roots)):
        # The first window has no reference to be measured against.
        usual, cap = (filled / roots[tree], surge) if roots[tree] else (0.0, np.inf)
        added = 0.0
        for leaf in range(reference.shape[1]):
            count = min(counts[tree, leaf], cap * (reference[tree, leaf] * usual + 1))
            reference[tree, leaf] += blend * (count - fill * reference[tree, leaf])
            # Left to decay, a mass would turn subnormal, and arithmetic on those is slow.
            reference[tree, leaf] *= reference[tree, leaf] > 1e-100
            counts[tree, leaf] = 0
            added += count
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
        leaf = 0
        while leaf < width:
            # Start at the largest region that begins with this leaf; its ancestors did not stop.
            span = leaf & -leaf if leaf else width
            node = (width + leaf) // span
            while span > 1 and heap[node] > limit * heap[1]:
                node, span = 2 * node, span // 2
            for under in range(leaf, leaf + span):
                masses[tree, under] = heap[node] * (width // span)
            leaf += span
    return masses


@inner
def cast_votes(masses: Array, roots: Array, votes: Array) -> None:
    """A vote is 0 in a leaf with all of its tree's mass, and rises as the mass's logarithm falls."""
    trees, width = masses.shape
    densest = log(width + EMPTY)
    scale = FULL_VOTE / (densest - log(EMPTY))
    for tree in range(trees):
        mass, vote = -1.0, 0
        for leaf in range(width):
            if masses[tree, leaf] != mass:
                mass = masses[tree, leaf]
                vote = int(min(max((densest - log(mass / roots[tree] + EMPTY)) * scale, 0), FULL_VOTE))
            votes[tree, leaf] = vote
