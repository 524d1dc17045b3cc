"""Telling apart the agents that share a network, by a one-hot id in what each sees."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.spaces import Box
from jrl.spaces.definitions import is_space, parts
from jrl.spaces.readings import channels_first, holds_pixels, is_doubtful, with_channels


def spaces_with_id(spaces: Any, agents: int) -> Any:
    """Return one agent's spaces, with the id joined to the first box or else paired with them."""
    leaves, structure = jax.tree.flatten(spaces, is_leaf=is_space)
    if (place := _first_box(spaces)) is None:
        return spaces, Box(0, 1, (agents,))
    shape = list(leaves[place].shape)
    shape[_axis(leaves[place])] += agents
    leaves[place] = _settled(leaves[place]).replace(shape=tuple(shape))
    return jax.tree.unflatten(structure, leaves)


def with_ids(spaces: Any, obs: Any) -> Any:
    """Return a group's `obs` `[batch, agents, ...]` of `spaces` in `spaces_with_id`."""
    leaves, structure = jax.tree.flatten(obs)
    rows, agents = leaves[0].shape[:2]
    if (place := _first_box(spaces)) is None:
        return obs, jnp.broadcast_to(np.eye(agents, dtype=np.float32), (rows, agents, agents))
    space, x = parts(spaces)[place], leaves[place]
    ids: Any = (np.eye(agents) * (255 if holds_pixels(space) else 1)).astype(x.dtype)
    x = jnp.moveaxis(x, _axis(space), -1)
    ids = jnp.broadcast_to(
        np.expand_dims(ids, tuple(range(1, x.ndim - 2))), (*x.shape[:-1], agents)
    )
    leaves[place] = jnp.moveaxis(jnp.concatenate([x, ids], axis=-1), -1, _axis(space))
    return jax.tree.unflatten(structure, leaves)


def _first_box(spaces: Any) -> int | None:
    return next((i for i, x in enumerate(parts(spaces)) if isinstance(x, Box) and x.shape), None)


def _axis(space: Any) -> int:
    return -3 if channels_first(space) else -1


def _settled(space: Box) -> Box:
    """Keep a picture's order of channels, which its shape may not show once the ids are in it."""
    if space._channels or is_doubtful(space):
        return space
    return with_channels(space, "first" if channels_first(space) else "last")
