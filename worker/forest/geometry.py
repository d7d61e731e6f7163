"""Where a forest's trees split. It is planted before any data and never changes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from worker.numeric import Array, kernel
from worker.numeric.hashing import uniform


@dataclass(frozen=True, slots=True)
class Geometry:
    """`dim` (uint8) and `split` (float32) are laid out as `worker.numeric.trees` describes."""

    dimensions: int
    dim: Array
    split: Array

    @classmethod
    def plant(cls, dimensions: int, trees: int, depth: int, seed: int) -> Self:
        if not (1 <= dimensions <= 256 and trees >= 1 and 1 <= depth <= 20):
            raise ValueError("a forest needs 1 to 256 dimensions, a depth of 1 to 20 and at least one tree")
        dim, split = np.zeros((trees, 1 << depth), np.uint8), np.zeros((trees, 1 << depth), np.float32)
        _plant(dim, split, dimensions, np.uint64(seed % 2**64))
        return cls(dimensions, dim, split)


@kernel
def _centres(trees: int, dimensions: int, seed: np.uint64) -> Array:
    """Uniform draws from (0, 1), stratified over the trees, so that a small forest covers each dimension."""
    centres = np.empty((trees, dimensions))
    for d in range(dimensions):
        for tree in range(trees):
            draw = uniform(seed, np.uint64(tree << 32 | d)) * (tree + 1)
            other = int(draw)
            centres[tree, d] = centres[other, d]
            centres[other, d] = (tree + draw - other) / trees
    return centres


@kernel
def _plant(dim: Array, split: Array, dimensions: int, seed: np.uint64) -> None:
    """Each node halves its range in a random dimension."""
    trees, width = dim.shape
    centres, lows, highs = _centres(trees, dimensions, ~seed), np.zeros(2 * width), np.zeros(2 * width)
    for tree in range(trees):
        for node in range(1, width):
            d = int(dimensions * uniform(seed, np.uint64(tree << 32 | node)))
            below = node
            while below > 1 and dim[tree, below // 2] != d:
                below //= 2
            low, high = lows[below], highs[below]
            if below == 1:
                # Not split on yet: the whole range is centred on a random point, and holds [0, 1].
                centre = centres[tree, d]
                low, high = centre - 2 * max(centre, 1 - centre), centre + 2 * max(centre, 1 - centre)
            dim[tree, node] = d
            split[tree, node] = highs[2 * node] = lows[2 * node + 1] = (low + high) / 2
            lows[2 * node], highs[2 * node + 1] = low, high
