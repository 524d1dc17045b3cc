"""Array forms of "for each agent, for each other thing"."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def offsets(origins: Array, targets: Array) -> Array:
    """Return `[origins, targets, 2]`: where each target lies as seen from each origin."""
    return targets[None] - origins[:, None]


def distances(origins: Array, targets: Array) -> Array:
    """Return `[origins, targets]`."""
    return jnp.linalg.norm(offsets(origins, targets), axis=-1)


def others(pairs: Array) -> Array:
    """Drop the diagonal: `[agents, agents, ...]` becomes `[agents, agents - 1, ...]`."""
    count = len(pairs)
    before_self = np.arange(count - 1)[None] < np.arange(count)[:, None]
    before_self = before_self.reshape(before_self.shape + (1,) * (pairs.ndim - 2))
    return jnp.where(before_self, pairs[:, :-1], pairs[:, 1:])


def for_all(count: int, value: Array) -> Array:
    """Return `[count, ...]`: the same `value` for each of `count` agents."""
    return jnp.broadcast_to(value, (count, *value.shape))


def join(*parts: Array) -> Array:
    """Flatten each `[agents, ...]` part and join them into `[agents, width]`."""
    flat = [part.reshape(len(part), part.size // len(part)) for part in parts]
    return jnp.concatenate(flat, axis=1, dtype=jnp.float32)


def boundary_penalty(position: Array) -> Array:
    """Return `[agents]`: zero within 0.9 of the centre, then steeply rising for each axis."""
    x = jnp.abs(position)
    return jnp.where(x < 1, jnp.maximum(x - 0.9, 0) * 10, jnp.minimum(jnp.exp(2 * x - 2), 10)).sum(
        1
    )
