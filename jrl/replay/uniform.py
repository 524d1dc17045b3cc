"""A ring buffer that is sampled uniformly."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.replay.layout import Layout


class Replay(struct.PyTreeNode):
    """The latest steps of several environments, each kept in order so that windows can be read.

    Attributes:
        data: The steps, packed into arrays `[rows, envs, ...]`.
        cursor: The row that the next step goes to.
        size: The number of rows written, up to `rows`.
    """

    data: dict[str, Array]
    cursor: Array
    size: Array
    layout: Layout = struct.field(pytree_node=False)

    @classmethod
    def create(cls, step: Any, capacity: int) -> Self:
        """Return an empty buffer for steps like `step`, whose leaves are `[envs, ...]`.

        `capacity` counts transitions, and is rounded up to a multiple of `envs`.
        """
        rows = -(-capacity // jax.tree.leaves(step)[0].shape[0])
        layout = Layout.of(step)
        packed = jax.eval_shape(layout.pack, step)
        data = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), packed)
        return cls(data, jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32), layout)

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
            data=jax.tree.map(write, self.data, self.layout.pack(step)),
            cursor=(self.cursor + 1) % rows,
            size=jnp.minimum(self.size + 1, rows),
        )

    def sample(self, key: Array, batch_size: int, window: int = 1) -> Any:
        """Draw `[batch_size, window, ...]`: consecutive steps, each row from one environment.

        At least `window` steps must have been added. A window may span the end of an episode.
        """
        rows, envs = self.shape
        count = ((self.size - window + 1) * envs).astype(jnp.uint32)
        # The high word of the product is uniform to within count / 2**32. Unlike `randint` it
        # needs no division, which XLA would repeat for every element that it gathers.
        offset = jax.lax.mulhi(jax.random.bits(key, (batch_size,), jnp.uint32), count)
        oldest = jnp.where(self.size < rows, 0, self.cursor * envs).astype(jnp.uint32)
        return self.windows(oldest + offset, window)

    def windows(self, start: Array, window: int) -> Any:
        """Read `[batch, window, ...]` from the slots `start` on. A slot is `row * envs + env`."""
        rows, envs = self.shape
        slot = start[:, None] + envs * jnp.arange(window, dtype=start.dtype)[None]
        slot = jnp.where(slot < rows * envs, slot, slot - rows * envs)

        def read(stored: Array) -> Array:
            return stored.reshape(-1, *stored.shape[2:]).at[slot].get(mode="promise_in_bounds")

        return self.layout.unpack(jax.tree.map(read, self.data))
