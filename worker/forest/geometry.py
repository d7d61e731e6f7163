"""Where a forest's trees split. It is planted before any data and never changes."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from worker.numeric import Array, inner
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
        _plant(dim, split, np.zeros((2, 2 << depth)), dimensions, np.uint64(seed % 2**64))
        return cls(dimensions, dim, split)

    def fingerprint(self) -> str:
        """Names this geometry without revealing it."""
        return hashlib.sha256(self.dim.tobytes() + self.split.tobytes()).hexdigest()


@inner
def _plant(dim: Array, split: Array, edges: Array, dimensions: int, seed: np.uint64) -> None:
    """Each node halves its range in a random dimension. `edges` is room for those ranges."""
    trees, width = dim.shape
    for tree in range(trees):
        for node in range(1, width):
            d = int(dimensions * uniform(seed, np.uint64(tree << 32 | node)))
            below = node
            while below > 1 and dim[tree, below // 2] != d:
                below //= 2
            if below == 1:
                # The whole range is centred on a random point, and wide enough to hold [0, 1].
                centre = uniform(~seed, np.uint64(tree << 32 | d))
                low, high = centre - 2 * max(centre, 1 - centre), centre + 2 * max(centre, 1 - centre)
            else:
                low, high = edges[0, below], edges[1, below]
            middle = (low + high) / 2
            dim[tree, node], split[tree, node] = d, middle
            edges[0, 2 * node], edges[1, 2 * node] = low, middle
            edges[0, 2 * node + 1], edges[1, 2 * node + 1] = middle, high
