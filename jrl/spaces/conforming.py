"""Making values fit their spaces, or saying why they do not."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.inputs import as_shape
from jrl.spaces.definitions import Discrete, Space, is_space, map_spaces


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


def clip(value: Any, spaces: Any) -> Any:
    """Return `value` `[..., *space.shape]` within the bounds of each box among `spaces`."""

    def clip_one(space: Space, x: Array) -> Array:
        if isinstance(space, Discrete):
            return x
        return jnp.clip(x, *(jnp.broadcast_to(b, jnp.shape(x)) for b in (space.low, space.high)))

    return map_spaces(clip_one, spaces, value)
