"""A ring buffer that is sampled uniformly."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array


class Replay(struct.PyTreeNode):
    """The latest steps of several environments, each kept in order so that windows can be read.

    Attributes:
        data: Any pytree, with leaves `[rows, envs, ...]` in the dtypes that they came in.
        cursor: The row that the next step goes to.
        size: The number of rows written, up to `rows`.
    """

    data: Any
    cursor: Array
    size: Array

    @classmethod
    def create(cls, step: Any, capacity: int) -> Self:
        """Return an empty buffer for steps like `step`, whose leaves are `[envs, ...]`.

        `capacity` counts transitions, and is rounded up to a multiple of `envs`.
        """
        rows = -(-capacity // jax.tree.leaves(step)[0].shape[0])
        data = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), step)
        return cls(data, cursor=jnp.zeros((), jnp.int32), size=jnp.zeros((), jnp.int32))

    @property
    def shape(self) -> tuple[int, int]:
        """`(rows, envs)`."""
        return jax.tree.leaves(self.data)[0].shape[:2]

    def add(self, step: Any) -> Self:
        """Write one step `[envs, ...]` over the oldest."""
        rows, _ = self.shape

        def write(stored: Array, new: Array) -> Array:
            return jax.lax.dynamic_update_index_in_dim(stored, new, self.cursor, axis=0)

        return self.replace(
            data=jax.tree.map(write, self.data, step),
            cursor=(self.cursor + 1) % rows,
            size=jnp.minimum(self.size + 1, rows),
        )

    def sample(self, key: Array, batch_size: int, window: int = 1) -> Any:
        """Draw `[batch_size, window, ...]`: consecutive steps, each row from one environment.

        At least `window` steps must have been added. A window may span the end of an episode.
        """
        rows, envs = self.shape
        starts = jax.random.randint(key, (batch_size,), 0, (self.size - window + 1) * envs)
        oldest = self.cursor - self.size + rows
        row = (oldest + starts[:, None] // envs + jnp.arange(window)[None]) % rows
        env = starts[:, None] % envs
        return jax.tree.map(lambda x: x.at[row, env].get(mode="promise_in_bounds"), self.data)
