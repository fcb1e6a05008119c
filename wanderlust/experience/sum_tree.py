"""A sum tree, for sampling items in proportion to their priorities (Schaul et al., arXiv 1511.05952)."""

import itertools
import math

import numpy as np

# A wide tree is shallow, and each level costs a constant number of array operations for an entire batch.
_BRANCHING_FACTOR = 32


class SumTree:
    """Each node is recomputed from its children, so errors do not accumulate and `leaves` is the full state."""

    def __init__(self, item_count: int) -> None:
        self._levels: list[np.ndarray] = []  # each of shape (parents, children), from the leaves to the root
        node_count = item_count
        while not self._levels or node_count > 1:
            node_count = math.ceil(node_count / _BRANCHING_FACTOR)
            self._levels.append(np.zeros((node_count, _BRANCHING_FACTOR)))
        self.leaves = self._levels[0].reshape(-1)

    def set_priorities(self, indices: np.ndarray, priorities: np.ndarray | float) -> None:
        """Assign the non-negative `priorities` to the items `indices`."""
        self.leaves[indices] = priorities
        for child_level, parent_level in itertools.pairwise(self._levels):
            indices = np.unique(indices // _BRANCHING_FACTOR)
            parent_level.reshape(-1)[indices] = child_level[indices].sum(1)

    def sample_indices(self, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample `sample_count` item indices with replacement, using `rng`."""
        indices = np.zeros(sample_count, np.int64)
        for level in reversed(self._levels):
            # Each level uses a new random number, so that rounding cannot select a child whose priority is 0.
            cumulative_sums = level[indices].cumsum(1)
            thresholds = rng.random((sample_count, 1)) * cumulative_sums[:, -1:]
            indices = indices * _BRANCHING_FACTOR + (cumulative_sums <= thresholds).sum(1)
        return indices
