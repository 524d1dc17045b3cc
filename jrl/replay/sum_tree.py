"""Draw indices in proportion to their weights, in time logarithmic in their number."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

# A node's children fill one cache line, and a million leaves are five levels rather than twenty.
FANOUT = 16


class SumTree(struct.PyTreeNode):
    """Levels `[nodes, FANOUT]` from the leaves up. Each entry is the sum of a row below it."""

    levels: tuple[Array, ...]

    @classmethod
    def create(cls, weights: Array) -> Self:
        """Return the tree over `weights` `[n]`."""
        levels = [jnp.pad(weights, (0, -len(weights) % FANOUT)).reshape(-1, FANOUT)]
        if len(levels[0]) > 1:
            levels += cls.create(_row_sums(levels[0])).levels
        return cls(tuple(levels))

    @property
    def weights(self) -> Array:
        """The leaves, padded with zeros."""
        return self.levels[0].reshape(-1)

    @property
    def total(self) -> Array:
        return _row_sums(self.levels[-1])[0]

    def set(self, index: Array, weight: Array) -> Self:
        """Give the leaves `index` `[batch]` new weights `[batch]`."""
        levels = []
        for level in self.levels:
            index, child = index // FANOUT, index % FANOUT
            levels.append(level.at[index, child].set(weight, mode="promise_in_bounds"))
            # Parents are recomputed, not adjusted: float32 deltas drift onto empty slots.
            weight = _row_sums(levels[-1].at[index].get(mode="promise_in_bounds"))
        return self.replace(levels=tuple(levels))

    def sample(self, key: Array, count: int) -> tuple[Array, Array]:
        """Return `count` indices of leaves, none of them empty, and their weights."""
        # One draw for each level, since a float32 cannot tell a million leaves finely apart.
        draws = jax.random.uniform(key, (len(self.levels), count, 1), jnp.float32)
        index, children = jnp.zeros(count, jnp.uint32), np.arange(FANOUT, dtype=np.uint32)[None]
        earlier = np.triu(np.ones((FANOUT, FANOUT), np.float32), 1)
        for level, draw in zip(reversed(self.levels), draws, strict=True):
            rows = level.at[index].get(mode="promise_in_bounds")
            before = jnp.matmul(rows, earlier, precision="highest")
            reached = (rows > 0) & (before <= draw * rows.sum(axis=1, keepdims=True))
            index = index * FANOUT + jnp.where(reached, children, 0).max(axis=1)
        return index, self.weights.at[index].get(mode="promise_in_bounds")


def _row_sums(rows: Array) -> Array:
    # The order is written out, so that a tree rebuilt from its leaves has the very same bits.
    while rows.shape[1] > 1:
        rows = jnp.add(*jnp.split(rows, 2, axis=1))
    return rows[:, 0]
