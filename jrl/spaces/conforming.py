"""Making values fit their spaces, or saying why they do not."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.inputs import as_shape
from jrl.core.programs import holds_tracers
from jrl.spaces.definitions import Box, Space, counts, is_space, is_whole, map_spaces, show, starts


def conform(
    value: Any, spaces: Any, leading: tuple[int, ...], name: str, as_array: Any = as_shape
) -> Any:
    """Return `value` in the dtypes of `spaces`, with shapes `[*leading, *space.shape]`."""

    def part(value: Any, spaces: Any, name: str) -> Any:
        return conform(value, spaces, leading, name, as_array)

    if isinstance(spaces, Mapping):
        if not isinstance(value, Mapping) or value.keys() != spaces.keys():
            found = list(value) if isinstance(value, Mapping) else type(value).__name__
            raise ValueError(f"{name} must be a dict with the keys {list(spaces)}, not {found}.")
        return {k: part(value[k], spaces[k], f"{name}[{k!r}]") for k in spaces}
    if type(spaces) is tuple:
        if not isinstance(value, tuple | list) or len(value) != len(spaces):
            raise ValueError(f"{name} must be a tuple of {len(spaces)} parts: {show(spaces)}.")
        return tuple(part(value[i], x, f"{name}[{i}]") for i, x in enumerate(spaces))
    if not is_space(spaces):
        return map_spaces(lambda space, leaf: part(leaf, space, name), spaces, value)
    if isinstance(value, Mapping):
        raise ValueError(f"{name} must be an array of {spaces}, not a dict.")
    result = as_array(value, (*leading, *spaces.shape), spaces.dtype, name)
    if not isinstance(spaces, Box):
        check_indices(value, counts(spaces), name, starts(spaces))
    return result


def conform_batch(value: Any, spaces: Any, name: str) -> Any:
    """Like `conform`, for one leading axis of any length."""
    first = jax.tree.leaves(value, is_leaf=lambda node: isinstance(node, list))[0]
    try:
        return conform(value, spaces, (*jnp.asarray(first).shape, 1)[:1], name)
    except ValueError as error:
        raise ValueError(f"{error} The first axis is the batch.") from None


def check_indices(value: Any, n: Any, name: str, start: Any = 0) -> None:
    """Refuse concrete values but the `n` from `start`, which JAX would clamp or fill in silence."""
    if not holds_tracers(value):
        given = np.ravel(value)
        first, last = (np.resize(x, given.shape) for x in (start, start + n - 1))
        for i in np.flatnonzero((given < first) | (given > last) | (given % 1 != 0)):
            raise ValueError(
                f"{name} must hold whole numbers from {first[i]} to {last[i]}, not {given[i]}."
            )


def clip(value: Any, spaces: Any) -> Any:
    """Return `value` `[..., *space.shape]` within the bounds of each box among `spaces`."""

    def clip_one(space: Space, x: Array) -> Array:
        if not isinstance(space, Box):
            return x
        x = jnp.clip(x, *(jnp.broadcast_to(b, jnp.shape(x)) for b in (space.low, space.high)))
        return jnp.round(x).astype(space.dtype) if is_whole(space) else x

    return map_spaces(clip_one, spaces, value)
