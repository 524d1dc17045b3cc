"""Discrete values as networks hold them: one flat vector, with a run of scores for each entry."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.masks import FORBIDDEN
from jrl.spaces.definitions import Box, Choices, Discrete, counts, parts, show, starts


def to_index(space: Choices, value: Array) -> Array:
    """Count `value` `[..., *space.shape]` from 0."""
    return value - jnp.broadcast_to(starts(space), value.shape) if np.any(space.start) else value


def from_index(space: Choices, index: Array) -> Array:
    """Undo `to_index`."""
    return index + jnp.broadcast_to(starts(space), index.shape) if np.any(space.start) else index


def by_entry(space: Choices, scores: Array, mask: Array | None) -> tuple[Array, Array | None]:
    """Turn scores and their mask `[..., width]` into `[..., *space.shape, the largest count]`.

    An entry with fewer values is padded with ones that are never chosen.
    """

    def padded(flat: Array, fill: Any) -> Array:
        if not real.all():
            flat = jnp.concatenate([flat, jnp.full_like(flat[..., :1], fill)], axis=-1)
            flat = flat[..., np.where(real.ravel(), real.cumsum() - 1, -1)]
        return flat.reshape(*flat.shape[:-1], *real.shape)

    real = _real(space)
    return padded(scores, FORBIDDEN), None if mask is None else padded(mask, 0)


def as_flat(space: Choices, scores: Array) -> Array:
    """Undo `by_entry`."""
    real = _real(space)
    flat = scores.reshape(*scores.shape[: -real.ndim], real.size)
    return flat if real.all() else flat[..., np.flatnonzero(real)]


def one_hot(space: Choices, value: Array) -> Array:
    """Return `value` `[..., *space.shape]` as float32 `[..., width]`."""
    most = counts(space).max()
    return as_flat(space, jax.nn.one_hot(to_index(space, value), most, dtype=jnp.float32))


def masks_by_part(
    spaces: Any, mask: Any, leading: tuple[int, ...], owner: str = "The observation"
) -> list[Any]:
    """Return a mask `[*leading, width]`, or None, for each of `parts(spaces)`.

    `mask` has the containers of `spaces`, with any key left out, or holds the flags of
    discrete parts that have an order, one after another.
    """
    if mask is None:
        return [None] * len(parts(spaces))
    if isinstance(spaces, Mapping) and isinstance(mask, Mapping) and mask.keys() <= spaces.keys():
        return [
            m for k in sorted(spaces) for m in masks_by_part(spaces[k], mask.get(k), leading, owner)
        ]
    if isinstance(spaces, tuple) and isinstance(mask, tuple | list) and len(mask) == len(spaces):
        return [
            m
            for pair in zip(spaces, mask, strict=True)
            for m in masks_by_part(*pair, leading, owner)
        ]
    widths = [0 if isinstance(space, Box) else space.width for space in parts(spaces)]
    if sum(map(bool, widths)) > 1 and _has_keys(spaces) and not isinstance(mask, Mapping):
        raise ValueError(
            f"{owner} has one action_mask for the actions {show(spaces)}, whose keys have no "
            "order. Give a dict with a mask for each key."
        )
    pieces = jax.tree.leaves(mask)
    shapes = jax.tree.map(lambda x: x.shape[len(leading) :], mask)
    fits = sum(x.size for x in pieces) == math.prod(leading) * sum(widths)
    if isinstance(spaces, Discrete):
        fits = shapes == (*spaces.shape, spaces.n)
    if isinstance(mask, Mapping) or not fits:
        raise ValueError(
            f"{owner} has an action_mask of shape {shapes} for the actions {show(spaces)}. "
            "A mask needs one entry for each discrete action."
        )
    flat = jnp.concatenate([x.reshape(*leading, -1) for x in pieces], axis=-1)
    return [x if x.shape[-1] else None for x in jnp.split(flat, np.cumsum(widths)[:-1], axis=-1)]


def _has_keys(spaces: Any) -> bool:
    return isinstance(spaces, Mapping) or (
        isinstance(spaces, tuple) and any(map(_has_keys, spaces))
    )


def _real(space: Choices) -> np.ndarray:
    sizes = counts(space)
    return np.arange(sizes.max()) < sizes[..., None]
