"""What an environment's observations and actions look like."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.inputs import as_shape
from jrl.masks import action_mask, masked_argmax

__all__ = ["Box", "Discrete", "Spec"]


class Box(struct.PyTreeNode):
    """Arrays of `shape` and `dtype`. The bounds are leaves, since they may follow traced params."""

    low: Any
    high: Any
    shape: tuple[int, ...] = struct.field(pytree_node=False)
    dtype: Any = struct.field(pytree_node=False, default=np.dtype(np.float32))

    @property
    def width(self) -> int:
        """The length of an element as a flat vector."""
        return math.prod(self.shape)

    def __str__(self) -> str:
        if isinstance(self.low, jax.core.Tracer) or isinstance(self.high, jax.core.Tracer):
            return f"Box({self.shape})"
        return f"Box({np.min(self.low):g}, {np.max(self.high):g}, {self.shape})"


class Discrete(struct.PyTreeNode):
    """Indices from 0 to `n - 1`, in arrays of `shape`."""

    n: int = struct.field(pytree_node=False)
    shape: tuple[int, ...] = struct.field(pytree_node=False, default=())
    dtype: Any = struct.field(pytree_node=False, default=np.dtype(np.int32))

    @property
    def width(self) -> int:
        """The length of an element as a flat one-hot vector."""
        return self.n * math.prod(self.shape)

    def __str__(self) -> str:
        return f"Discrete({self.n})"


Space = Box | Discrete


class Spec(struct.PyTreeNode):
    """All that an algorithm needs to know of an environment.

    Attributes:
        observation: A `Box`, a `Discrete`, or a pytree of them shaped like one observation.
        action: A `Box` or a `Discrete`.
        name: The environment's name, for messages.
    """

    observation: Any
    action: Any
    name: str = struct.field(pytree_node=False, default="the environment")

    def random_action(self, key: Array, obs: Any) -> Any:
        """Draw a uniformly random allowed action for each of the `[batch]` observations."""
        batch, space = len(jax.tree.leaves(obs)[0]), self.action
        if isinstance(space, Discrete):
            return masked_argmax(jax.random.uniform(key, (batch, space.n)), action_mask(obs))
        return jax.random.uniform(key, (batch, *space.shape), jnp.float32, space.low, space.high)


def is_space(node: Any) -> bool:
    """Tell a space from a container of spaces."""
    return isinstance(node, Space)


def map_spaces(function: Callable[..., Any], spaces: Any, *values: Any) -> Any:
    """Apply `function(space, *value)` to each space of a pytree of spaces."""
    return jax.tree.map(function, spaces, *values, is_leaf=is_space)


def zeros(spaces: Any, *leading: int) -> Any:
    """Return an all-zero element of `spaces`, with the given leading axes."""
    return map_spaces(lambda space: jnp.zeros((*leading, *space.shape), space.dtype), spaces)


def conform(value: Any, spaces: Any, leading: tuple[int, ...], name: str) -> Any:
    """Return `value` in the dtypes of `spaces`, with shapes `[*leading, *space.shape]`."""
    if isinstance(spaces, Mapping):
        if not isinstance(value, Mapping) or value.keys() != spaces.keys():
            found = list(value) if isinstance(value, Mapping) else type(value).__name__
            raise ValueError(f"{name} must be a dict with the keys {list(spaces)}, not {found}.")
        return {k: conform(value[k], spaces[k], leading, f"{name}[{k!r}]") for k in spaces}
    if not is_space(spaces):
        value = tuple(value) if isinstance(value, list) and isinstance(spaces, tuple) else value
        return map_spaces(lambda space, leaf: conform(leaf, space, leading, name), spaces, value)
    if isinstance(value, Mapping):
        raise ValueError(f"{name} must be an array of {spaces}, not a dict.")
    if isinstance(spaces, Discrete):
        check_indices(value, spaces.n, name)
    return as_shape(value, (*leading, *spaces.shape), spaces.dtype, name)


def conform_batch(value: Any, spaces: Any, name: str) -> Any:
    """Like `conform`, for one leading axis of any length."""
    first = jax.tree.leaves(value, is_leaf=lambda node: isinstance(node, list))[0]
    try:
        return conform(value, spaces, (*jnp.asarray(first).shape, 1)[:1], name)
    except ValueError as error:
        raise ValueError(f"{error} The first axis is the batch.") from None


def check_indices(value: Any, n: int, name: str) -> None:
    """Refuse concrete values outside `0..n-1`, which JAX would clamp or fill in silence."""
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        indices = np.asarray(value)
        wrong = indices[(indices < 0) | (indices >= n) | (indices % 1 != 0)]
        if wrong.size:
            raise ValueError(f"{name} must hold whole numbers from 0 to {n - 1}, not {wrong[0]}.")
