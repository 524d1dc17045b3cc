"""A data set's arrays, as compiled code reads them."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core import mesh
from jrl.spaces import Spec, zeros
from jrl.transition import Transition


class Table(struct.PyTreeNode):
    """Transitions `[rows]`, one episode after another. Each episode's last is `done`.

    Attributes:
        observations: Each once. A row's is at its `place`, and its next at `place + 1`.
        order: The rows, by whole episodes in a shuffled order that is always the same.
        ends: Where each episode ends in `order`.
        rewarded: Whether the log had rewards. If not, they are zeros.
    """

    observations: Any
    place: Array
    action: Any
    reward: Any
    terminated: Array
    truncated: Array
    order: Array
    ends: Array
    rewarded: bool = struct.field(pytree_node=False)

    @classmethod
    def of(cls, obs: Any, *columns: Any, finals: Any, rewarded: bool) -> Self:
        """Lay out clean NumPy rows, with `finals` as the observations that episodes end on.

        The `columns` are the action, the reward and the two flags.
        """
        done = columns[2] | columns[3]
        last = np.flatnonzero(done)
        lengths = np.diff(last, prepend=-1)
        place = np.arange(len(done)) + np.cumsum(done) - done
        shuffled = np.random.RandomState(0).permutation(len(last))
        ends = np.cumsum(lengths[shuffled])
        order = np.arange(len(done)) + np.repeat(last[shuffled] + 1 - ends, lengths[shuffled])
        observations = jax.tree.map(lambda x, end: np.insert(x, last + 1, end, 0), obs, finals)
        place, order, ends = (x.astype(np.int32) for x in (place, order, ends))
        # Copies, since on a CPU an array that the user goes on to change might else be shared.
        columns = jax.tree.map(np.array, columns)
        return cls(observations, place, *columns, order, ends, rewarded)  # type: ignore[arg-type, call-arg]

    @classmethod
    def sketch(cls, spec: Spec, rewarded: bool) -> Self:
        """Return one blank episode, for tracing where only shapes count."""
        place, flag = jnp.zeros(1, jnp.int32), jnp.ones(1, bool)
        action, reward = zeros((spec.action, spec.reward), 1)
        obs = zeros(spec.observation, 2)
        return cls(obs, place, action, reward, flag, ~flag, place, place + 1, rewarded)

    def __len__(self) -> int:
        return len(self.place)

    def take(self, rows: Array) -> Transition:
        """Return the transitions at `rows`, which may have any shape."""

        def at(tree: Any, index: Array) -> Any:
            return jax.tree.map(lambda x: x.at[index].get(mode="promise_in_bounds"), tree)

        columns = self.place, self.action, self.reward, self.terminated, self.truncated
        place, action, reward, *flags = at(columns, rows)
        obs, next_obs = at(self.observations, place), at(self.observations, place + 1)
        return Transition(obs, action, reward, next_obs, *flags)

    def kept(self, holdout: ArrayLike) -> Array:
        """Return how many of `order` are left once whole episodes of about that share are out.

        Any share above 0 takes an episode, unless there is only one.
        """
        out = jnp.ceil(jnp.multiply(holdout, len(self.ends)) - 1e-3).astype(jnp.int32)
        return self.ends[jnp.maximum(len(self.ends) - 1 - out, 0)]

    def windows(self, key: Array, count: int, length: int, first: Any, last: Any) -> Transition:
        """Draw `[count, length]` consecutive steps from `order[first:last]`, read as a ring."""
        size = jnp.maximum(last - first, 1).astype(jnp.uint32)
        start = mesh.mulhi(jax.random.bits(key, (count, 1), jnp.uint32), size)
        offsets = (
            start if length == 1 else (start + jnp.arange(length, dtype=jnp.uint32)[None]) % size
        )
        return self.take(self.order.at[first + offsets.astype(jnp.int32)].get(mode="clip"))
