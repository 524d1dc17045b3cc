"""Playing whole episodes without learning."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs import Env
from jrl.networks.memory import zero_where
from jrl.training.collector import Collector, Policy

# Ends the episodes of an env that has no time limit of its own.
FALLBACK_TIME_LIMIT = 100_000


def play(key: Array, env: Env, policy: Policy, episodes: int) -> Any:
    """Return the undiscounted return of each of `episodes` fresh episodes, played side by side."""
    limit = jnp.maximum(getattr(env.params, "max_steps_in_episode", 0), FALLBACK_TIME_LIMIT)
    reset_key, step_key = jax.random.split(key)

    def unfinished(loop: tuple[Array, Collector, Array, Any]) -> Array:
        time, _, finished, _ = loop
        return ~finished.all() & (time < limit)

    def step(loop: tuple[Array, Collector, Array, Any]) -> tuple[Array, Collector, Array, Any]:
        time, collector, finished, returns = loop
        collector, transition, _ = collector.step(jax.random.fold_in(step_key, time), env, policy)
        returns = jax.tree.map(jnp.add, returns, zero_where(finished, transition.reward))
        return time + 1, collector, finished | transition.done, returns

    collector = Collector.create(reset_key, env, policy, episodes)
    start = jnp.int32(0), collector, jnp.zeros(episodes, bool), collector.episode_return
    return jax.lax.while_loop(unfinished, step, start)[-1]


def by_group(returns: Any) -> dict[str, Array]:
    """Sum a team's returns over each group's agents. One agent has no groups."""
    return {g: x.sum(axis=1) for g, x in returns.items()} if isinstance(returns, dict) else {}


def total(returns: Any) -> Array:
    """Return `[episodes]`: the agent's returns, or a team's summed over its agents."""
    groups = list(by_group(returns).values())
    return jnp.stack(groups).sum(axis=0) if groups else returns
