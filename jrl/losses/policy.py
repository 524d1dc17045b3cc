"""Losses on a policy's probabilities."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def clipped_surrogate_loss(ratio: Array, advantage: Array, clip_range: ArrayLike) -> Array:
    """Return PPO's loss for each element, from new over old probabilities of the same shape."""
    chex.assert_equal_shape([ratio, advantage])
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    return -jnp.minimum(ratio * advantage, clipped * advantage)
