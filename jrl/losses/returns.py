"""Returns over several steps."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.losses.td import td_target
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
    steps = window.replace(weight=None)
    first = jax.tree.map(lambda x: x[:, 0], steps)
    if n == 1:
        reward = jax.tree.map(lambda x: x * jnp.float32(1), first.reward)
        folded = first.replace(reward=reward, weight=window.weight)
        return folded, jnp.full(batch, gamma, jnp.float32)
    kept = jnp.cumsum(done, axis=1) == done
    powers = jnp.asarray(gamma, jnp.float32) ** jnp.arange(n + 1, dtype=jnp.float32)
    length = kept.sum(axis=1)

    def discounted_sum(reward: Array) -> Array:
        reward = jnp.moveaxis(reward, (0, 1), (-2, -1))
        weights = jnp.broadcast_to(jnp.where(kept, powers[None, :n], 0), reward.shape)
        return jnp.moveaxis(jnp.where(weights > 0, weights * reward, 0).sum(-1), -1, 0)

    last = jax.tree.map(lambda x: jax.vmap(lambda row, at: row[at])(x, length - 1), steps)
    folded = first.replace(
        reward=jax.tree.map(discounted_sum, window.reward),
        next_obs=last.next_obs,
        terminated=last.terminated,
        truncated=last.truncated,
        weight=window.weight,
    )
    return folded, powers[length]


def gae(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    *,
    gamma: ArrayLike,
    gae_lambda: ArrayLike,
) -> Array:
    """Return generalised advantage estimates (Schulman et al., 2016), with no gradient.

    All arrays are `[..., time]`. `next_value` is that of each step's `next_obs`, so a truncated
    step bootstraps from its own episode's last observation. No sum crosses an episode's end.
    """
    chex.assert_equal_shape([reward, value, next_value, terminated, truncated])
    error = td_target(reward, jnp.where(terminated, 0, gamma), next_value) - value
    carried = jnp.where(jnp.logical_or(terminated, truncated), 0, jnp.multiply(gamma, gae_lambda))
    return _sum_backward(error, carried)


def q_lambda_targets(
    reward: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    *,
    gamma: ArrayLike,
    q_lambda: ArrayLike,
) -> Array:
    """Return Peng's Q(λ) targets, with no gradient.

    All arrays are `[..., time]`, and `next_value` is the greedy value of each step's `next_obs`.
    The last step, like the last of an episode, has a one-step target.
    """
    chex.assert_equal_shape([reward, next_value, terminated, truncated])
    cut = jnp.logical_or(terminated, truncated).at[..., -1].set(True)
    discount, trace = jnp.where(terminated, 0, gamma), jnp.where(cut, 0, q_lambda)
    return _sum_backward(td_target(reward, discount * (1 - trace), next_value), discount * trace)


def _sum_backward(term: Array, weight: Array) -> Array:
    """Solve `total[t] = term[t] + weight[t] * total[t + 1]` along the last axis."""

    def step(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        total = td_target(*inputs, later)
        return total, total

    inputs = (
        jnp.moveaxis(term, -1, 0).astype(jnp.float32),
        jnp.moveaxis(weight, -1, 0).astype(jnp.float32),
    )
    totals = jax.lax.scan(step, jnp.zeros_like(inputs[0][0]), inputs, reverse=True)[1]
    return jnp.moveaxis(totals, 0, -1)
