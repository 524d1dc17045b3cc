"""Advantages in a game, where each seat's next step comes at its next turn."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def gae_by_seat(
    rewards: Array,
    value: Array,
    seat: Array,
    terminated: Array,
    truncated: Array,
    *,
    gamma: ArrayLike,
    gae_lambda: ArrayLike,
) -> Array:
    """Return each mover's advantage `[games, time]`, by GAE over its own turns.

    `rewards` are `[games, time, seats]`, and `value` is that of the `seat` that moves. A move whose
    player has no further turn before a cut, or before the rollout's end, has the advantage 0. So
    have all in the last round of the table, since it would be biased to keep those that end a game.
    """
    games, time, seats = rewards.shape

    def back(later: Any, now: Any) -> tuple[Any, Array]:
        """By seat: what it earns until its next turn, that turn's target, and if that is known."""
        rewards, value, seat, terminated, truncated, is_late = now
        is_over, is_mover = (
            (terminated | truncated)[:, None],
            seat[:, None] == jnp.arange(seats)[None],
        )
        earned, target, is_known = (jnp.where(is_over, jnp.zeros_like(x), x) for x in later)
        earned, is_known = earned + rewards, is_known | terminated[:, None]
        counts = is_mover & is_known & ~is_late
        advantage = jnp.where(counts, earned + gamma * target - value[:, None], 0).sum(axis=1)
        target = jnp.where(is_mover, (value + gae_lambda * advantage)[:, None], target)
        return (jnp.where(is_mover, 0, earned), target, is_known | is_mover), advantage

    blank = jnp.zeros((games, seats), jnp.float32)
    steps = [x.swapaxes(0, 1) for x in (rewards, value, seat, terminated, truncated)]
    inputs = *steps, jnp.arange(time) >= time - seats
    return jax.lax.stop_gradient(
        jax.lax.scan(back, (blank, blank, blank > 0), inputs, reverse=True)[1].T
    )
