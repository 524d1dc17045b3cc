"""Observations as the floats that a network reads."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.spaces import Discrete, Space, map_spaces


def as_floats(space: Space, x: Array) -> Array:
    """Return float32 input for a network: one-hot for indices, and uint8 scaled to 0..1."""
    if isinstance(space, Discrete):
        return jax.nn.one_hot(x, space.n, dtype=jnp.float32)
    return x.astype(jnp.float32) / 255 if x.dtype == jnp.uint8 else x.astype(jnp.float32)


def flatten(spaces: Any, value: Any) -> Array:
    """Join all leaves of `value` into one float32 vector per element, keeping the leading axes."""

    def vector(space: Space, x: Array) -> Array:
        return as_floats(space, x).reshape(*x.shape[: x.ndim - len(space.shape)], space.width)

    return jnp.concatenate(jax.tree.leaves(map_spaces(vector, spaces, value)), axis=-1)
