"""Returns over several steps."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.transition import Transition


def n_step_transition(window: Transition, gamma: ArrayLike) -> tuple[Transition, Array]:
    """Fold windows `[batch, n]` of consecutive steps into single transitions `[batch]`.

    A window stops at the first end of an episode. If it keeps `k` steps, its reward is their
    discounted sum, and its `next_obs` and flags are those of step `k`.

    Returns:
        The transitions, and `gamma ** k` `[batch]`, the discount on what follows each.
    """
    done = window.done
    batch, n = done.shape
    kept = jnp.cumsum(done, axis=1) == done
    powers = jnp.asarray(gamma, jnp.float32) ** jnp.arange(n + 1, dtype=jnp.float32)
    length = kept.sum(axis=1)

    def discounted_sum(reward: Array) -> Array:
        reward = jnp.moveaxis(reward, (0, 1), (-2, -1))
        weights = jnp.broadcast_to(jnp.where(kept, powers[None, :n], 0), reward.shape)
        return jnp.moveaxis(jnp.where(weights > 0, weights * reward, 0).sum(-1), -1, 0)

    first = jax.tree.map(lambda x: x[:, 0], window)
    last = jax.tree.map(lambda x: x[jnp.arange(batch), length - 1], window)
    folded = first.replace(
        reward=jax.tree.map(discounted_sum, window.reward),
        next_obs=last.next_obs,
        terminated=last.terminated,
        truncated=last.truncated,
    )
    return folded, powers[length]
