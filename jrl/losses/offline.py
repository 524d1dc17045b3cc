"""The losses that keep a learner close to its data."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# Keeps a few lucky steps from outweighing all the rest of a batch.
MAX_WEIGHT = 100.0


def expectile_loss(error: Array, expectile: ArrayLike) -> Array:
    """Return each square, weighed by `expectile` where `error = target - value` is positive."""
    return jnp.where(error > 0, expectile, jnp.subtract(1, expectile)) * error**2


def advantage_weights(advantage: Array, beta: ArrayLike) -> Array:
    """Return `exp(beta * advantage)`, at most 100 and with no gradient."""
    return jax.lax.stop_gradient(jnp.exp(jnp.minimum(beta * advantage, jnp.log(MAX_WEIGHT))))


def anchored_loss(q: Array, action: Array, logged: Array, alpha: ArrayLike) -> Array:
    """Return TD3+BC's loss `[batch]`, for an `action` `[batch, width]` of value `q` `[batch]`.

    `q` counts relative to its mean size, so that `alpha` does not depend on the scale of rewards.
    """
    chex.assert_equal_shape([action, logged])
    size = jax.lax.stop_gradient(jnp.maximum(jnp.abs(q).mean(), 1e-6))
    return ((action - logged) ** 2).mean(axis=-1) - alpha * q / size


def conservative_gap(q: Array, tried_q: Array, log_density: Array) -> Array:
    """Return how far the soft maximum over all actions lies above the logged action's `q`.

    Args:
        q: `[batch, critics]`.
        tried_q: `[tries, batch, critics]`, of actions that were drawn at `log_density`.
        log_density: `[tries, batch]`. If the tries are all actions, each once, it is
            `-log(tries)`, and infinite for those that a mask forbids.
    """
    chex.assert_shape(tried_q, (len(log_density), *q.shape))
    return jax.nn.logsumexp(tried_q - log_density[..., None], axis=0) - jnp.log(len(tried_q)) - q
