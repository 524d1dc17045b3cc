"""Applying one agent's function to its whole group.

A group's params are `[copies, ...]`, with a copy for each agent or one that all share.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl.updates.learner import TrainApply, stateless


class Sample(NamedTuple):
    """An actor's differentiable choice.

    Attributes:
        action: `[batch, width]`, as the critic takes it.
        log_prob: `[batch]`, which the temperature weighs in the actor's loss.
        penalty: `[batch]`, which is added to that loss as it is.
    """

    action: Array
    log_prob: Any = None
    penalty: Any = None


Actor = Callable[[Any, Any, Array], Sample | Array]
"""`actor(params, obs, key)`, for one agent's params and observations `[batch, ...]`."""


def apply_group(
    function: Callable[[Any, Any, Array], Any], params: Any, obs: Any, key: Array
) -> Any:
    """Apply `function(params, obs, key)` for each agent, with `[batch, agents, ...]` in and out."""
    return train_group(stateless(function), params, obs, key)[0]


def train_group(function: TrainApply, params: Any, obs: Any, key: Array) -> tuple[Any, Any]:
    """Like `apply_group`, for a function that also returns collections: `[copies, ...]`."""
    batch, agents = jax.tree.leaves(obs)[0].shape[:2]
    if len(jax.tree.leaves(params)[0]) > 1:
        return jax.vmap(function, (0, 1, 0), (1, 0))(params, obs, jax.random.split(key, agents))
    merged = jax.tree.map(lambda x: x.reshape(batch * agents, *x.shape[2:]), obs)
    result, collections = function(jax.tree.map(lambda x: x[0], params), merged, key)
    result = jax.tree.map(lambda x: x.reshape(batch, agents, *x.shape[1:]), result)
    return result, jax.tree.map(lambda x: x[None], collections)


def sample_group(actor: Actor, params: Any, obs: Any, key: Array) -> Sample:
    """Return a group's `Sample`, with every field `[batch, agents, ...]`."""
    return filled(apply_group(actor, params, obs, key))


def filled(result: Sample | Array) -> Sample:
    """Return what a group's actors gave as a `Sample`, with zeros for what they left out."""
    action, *costs = result if isinstance(result, Sample) else Sample(result)
    return Sample(action, *(jnp.zeros(action.shape[:2]) if x is None else x for x in costs))


def first_agents(obs: dict[str, Any], groups: Iterable[str]) -> dict[str, int]:
    """Return the number of each group's first agent. Agents are numbered through the groups."""
    sizes = {group: jax.tree.leaves(obs[group])[0].shape[1] for group in groups}
    return dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))


def in_turns(
    turn: Callable[[str, Array, Any], tuple[Any, Any]],
    start: Any,
    order: Any,
    firsts: dict[str, int],
) -> tuple[Any, Any]:
    """Apply `turn(group, member, value) -> (value, metrics)` for each agent in `order`.

    It is traced once for each group. The metrics come back `[agents]`, by the agents' numbers.
    """
    order, starts = jnp.asarray(order), jnp.array(list(firsts.values()))

    def step(value: Any, agent: Array) -> tuple[Any, Any]:
        index, turns = jnp.sum(agent >= starts) - 1, [functools.partial(turn, g) for g in firsts]
        return jax.lax.switch(index, turns, agent - starts[index], value)

    value, metrics = jax.lax.scan(step, start, order)
    return value, jax.tree.map(lambda x: jnp.zeros_like(x).at[order].set(x), metrics)


def take(tree: Any, index: Array, axis: int = 0) -> Any:
    """Return one agent's slice, with its axis. A shared copy serves every index."""
    return jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, index, 1, axis), tree)


def put(tree: Any, part: Any, index: Array, axis: int = 0) -> Any:
    """Return `tree` with `part` in the place that `take` reads."""
    return jax.tree.map(
        lambda x, y: jax.lax.dynamic_update_slice_in_dim(x, y, index, axis), tree, part
    )
