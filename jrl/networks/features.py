"""Observations as the floats that a network reads."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.spaces import Discrete, MultiDiscrete
from jrl.spaces.choices import one_hot, to_index
from jrl.spaces.definitions import Space, map_spaces
from jrl.spaces.readings import holds_pixels


def as_floats(space: Space, x: Array) -> Array:
    """Return float32 input for a network: one-hot for indices, and pixels scaled to 0..1."""
    if isinstance(space, Discrete):
        return jax.nn.one_hot(to_index(space, x), space.n, dtype=jnp.float32)
    if isinstance(space, MultiDiscrete):
        return one_hot(space, x)
    floats = x.astype(jnp.float32)
    return floats / 255 if holds_pixels(space.replace(dtype=np.dtype(x.dtype))) else floats


def flatten(spaces: Any, value: Any) -> Array:
    """Join all leaves of `value` into one float32 vector per element, keeping the leading axes."""

    def vector(space: Space, x: Array) -> Array:
        return as_floats(space, x).reshape(*x.shape[: x.ndim - len(space.shape)], space.width)

    return jnp.concatenate(jax.tree.leaves(map_spaces(vector, spaces, value)), axis=-1)
