"""A ring buffer that is sampled uniformly."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core import mesh
from jrl.core.inputs import as_int
from jrl.replay.layout import Layout


class Replay(struct.PyTreeNode):
    """The latest steps of several environments, each kept in order so that windows can be read.

    Attributes:
        data: The steps, packed into arrays `[rows, envs, ...]`.
        cursor: The row that the next step goes to.
        size: The number of rows written, up to `rows`.
        window: The number of consecutive steps in one sample.
    """

    data: dict[str, Array]
    cursor: Array
    size: Array
    window: int = struct.field(pytree_node=False)
    layout: Layout = struct.field(pytree_node=False)

    @classmethod
    def create(cls, step: Any, capacity: int, window: int = 1) -> Self:
        """Return an empty buffer for steps like `step`, whose leaves are `[envs, ...]`.

        `capacity` counts transitions, and is rounded up to a multiple of `envs`.
        """
        step = jax.eval_shape(lambda step: step, step)  # In JAX's dtypes, which NumPy's may not be.
        layout, window = Layout.of(step), as_int(window, "window", minimum=1)
        rows = -(-as_int(capacity, "capacity", minimum=1) // jax.tree.leaves(step)[0].shape[0])
        if rows < window:
            raise ValueError(f"capacity {capacity} holds {rows} steps, but window is {window}.")
        packed = jax.eval_shape(layout.pack, step)
        data = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), packed)
        return cls(data, jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32), window, layout)

    @property
    def shape(self) -> tuple[int, int]:
        """`(rows, envs)`."""
        return jax.tree.leaves(self.data)[0].shape[:2]

    def add(self, step: Any) -> Self:
        """Write one step `[envs, ...]` over the oldest."""
        rows, envs = self.shape

        def write(stored: Array, new: Array) -> Array:
            return stored.at[self.cursor].set(
                new, mode="promise_in_bounds", wrap_negative_indices=False
            )

        return self.replace(
            data=jax.tree.map(write, self.data, self.layout.pack(self.layout.conform(step, envs))),
            cursor=(self.cursor + 1) % rows,
            size=jnp.minimum(self.size + 1, rows),
        )

    def sample(self, key: Array, batch_size: int) -> Any:
        """Draw `[batch_size, window, ...]`: consecutive steps, each row from one environment.

        At least `window` steps must have been added. A window may span the end of an episode.
        """
        return self.read(self.draw(key, batch_size)[0])

    def draw(
        self, key: Array, batch_size: int, beta: ArrayLike = 1.0
    ) -> tuple[Array, Array | None]:
        """Return the slots `[batch_size]` where windows start, and None for their equal weights."""
        envs, batch_size = self.shape[1], self._drawable(batch_size)
        count = ((self.size - self.window + 1) * envs).astype(jnp.uint32)
        # The high word of the product is uniform to within count / 2**32. Unlike `randint` it
        # needs no division, which XLA would repeat for every element that it gathers.
        offset = mesh.mulhi(jax.random.bits(key, (batch_size,), jnp.uint32), count)
        return self._wrap((self._oldest * envs).astype(jnp.uint32) + offset), None

    def read(self, slots: Array) -> Any:
        """Return the windows `[batch, window, ...]` from `slots`, each `row * envs + env`."""
        offsets = self.shape[1] * jnp.arange(self.window, dtype=slots.dtype)
        return self.at(self._wrap(slots[:, None] + offsets[None]))

    def at(self, slots: Array) -> Any:
        """Return the single steps at `slots`, which may have any shape."""

        def gather(stored: Array) -> Array:
            if mesh.count() > 1:  # Joining the axes would bring every device the whole buffer.
                return stored.at[jnp.divmod(slots, self.shape[1])].get(mode="promise_in_bounds")
            return stored.reshape(-1, *stored.shape[2:]).at[slots].get(mode="promise_in_bounds")

        return self.layout.unpack(jax.tree.map(gather, self.data))

    def prioritize(self, slots: Array, priority: Array) -> Self:
        """Return the buffer as it is, since uniform sampling has no use for priorities."""
        return self

    def cut(self) -> Self:
        """Mark the newest `Transition` of each env as truncated, before episodes begin afresh."""
        row = (self.cursor - 1) % self.shape[0]
        step = self.layout.unpack(jax.tree.map(lambda x: x[row], self.data))
        packed = self.layout.pack(step.replace(truncated=jnp.ones_like(step.truncated)))
        return self.replace(data=jax.tree.map(lambda x, new: x.at[row].set(new), self.data, packed))

    def by_envs(self) -> Self:
        """Return the layout in which each device holds the steps of its own envs."""
        data: Any = dict.fromkeys(self.data, jax.P(None, mesh.AXIS))
        return jax.tree.map(lambda _: mesh.WHOLE, self).replace(data=data)

    def contents(self) -> dict[str, Any]:
        """Return `"steps"` `[rows, envs, ...]`, oldest first, with `"size"` and `"cursor"`."""
        data = jax.tree.map(lambda x: jnp.roll(x, -self._oldest, axis=0), self.data)
        return {"steps": self.layout.unpack(data), "size": self.size, "cursor": self.cursor}

    def with_contents(self, contents: dict[str, Any]) -> Self:
        """Undo `contents`, in a buffer of the same shape."""
        replay = self.replace(size=contents["size"], cursor=contents["cursor"])
        data = self.layout.pack(contents["steps"])
        return replay.replace(
            data=jax.tree.map(lambda x: jnp.roll(x, replay._oldest, axis=0), data)
        )

    @property
    def _oldest(self) -> Array:
        return jnp.where(self.size < self.shape[0], 0, self.cursor)

    def _drawable(self, batch_size: int) -> int:
        if not isinstance(self.size, jax.core.Tracer) and int(self.size) < self.window:
            raise ValueError(
                f"A sample needs {self.window} steps, but {self.size} have been added."
            )
        return as_int(batch_size, "batch_size", minimum=1)

    def _wrap(self, slots: Array) -> Array:
        capacity = self.shape[0] * self.shape[1]
        return jnp.where(slots < capacity, slots, slots - capacity)
