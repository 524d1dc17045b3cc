"""Applying one critic for each agent that has its own params or its own world state."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.spaces.definitions import is_per_agent
from jrl.updates.learner import TrainApply

Critic = Callable[[Any, Any, dict[str, Array]], Array]
"""`critic(params, world_state, {group: [batch, agents, width]}) -> [batch]`, for one critic."""


def world_state(obs: dict[str, Any], groups: Mapping[str, Any]) -> tuple[Any, bool]:
    """Return the critic's view of `obs`, and whether it has an axis of agents after the batch."""
    state = obs.get("state")
    if not is_per_agent(state, groups):
        return obs["agents"] if state is None else state, False
    return jax.tree.map(lambda *x: jnp.concatenate(x, axis=1), *map(obs["state"].get, groups)), True


def for_each_agent(critic: Critic, own_params: bool, own_state: bool) -> Critic:
    """Return `critic` with values `[batch, agents]` if agents differ in their params or state."""
    if not (own_params or own_state):
        return critic
    return jax.vmap(critic, (0 if own_params else None, 1 if own_state else None, None), 1)


def training_each_agent(
    critic: TrainApply, key: Array, agents: int, own_params: bool, own_state: bool
) -> TrainApply:
    """Like `for_each_agent`, for `critic(params, state, action, key) -> (values, collections)`."""

    def apply(params: Any, state: Any, action: Any) -> tuple[Array, Any]:
        if not (own_params or own_state):
            return critic(params, state, action, key)
        axes = 0 if own_params else None, 1 if own_state else None, None, 0
        values, collections = jax.vmap(critic, axes, (1, 0))(
            params, state, action, jax.random.split(key, agents)
        )
        if own_params or not collections:
            return values, collections
        # One network keeps one set of statistics, so it takes all its agents as one batch.
        state = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), state)
        action = jax.tree.map(lambda x: x.repeat(agents, axis=0), action)
        merged, collections = critic(params, state, action, key)
        return merged.reshape(values.shape), collections

    return apply
