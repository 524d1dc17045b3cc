"""A team's agents: their numbers, their turns, and how much each counts.

A group's params are `[copies, ...]`, with a copy for each agent or one that all share.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl.transition import share


class Sample(NamedTuple):
    """An actor's differentiable choice.

    Attributes:
        action: `[batch, width]`, as the critic takes it.
        log_prob: `[batch]`, which the temperature weighs in the actor's loss.
        penalty: `[batch]`, which is added to that loss as it is.
    """

    action: Any
    log_prob: Any = None
    penalty: Any = None


def weights_of(obs: Any, groups: Mapping[str, int], weight: Array | None) -> dict[str, Array]:
    """Return how much each agent's rows count, `[rows, agents]`: 0 for the dead, and else `weight`.

    An agent's living rows weigh as much together as if it had never died.
    """
    rows = len(jax.tree.leaves(obs)[0])
    alive = {g: living(obs, g, jnp.ones((rows, n), jnp.float32)) for g, n in groups.items()}
    scale = 1 if weight is None else weight[:, None]
    return {g: share(scale * x, x.mean(0, keepdims=True)) for g, x in alive.items()}


def living(obs: Any, group: str, values: Any) -> Any:
    """Return a group's leaves `[..., agents, ...]`, with zeros where `obs` shows an agent dead."""
    if "alive" not in obs:
        return values
    alive = jnp.asarray(obs["alive"][group]) != 0

    def kept(x: Array) -> Array:
        return jnp.where(jnp.expand_dims(alive, range(alive.ndim, x.ndim)), x, jnp.zeros_like(x))

    return jax.tree.map(kept, values)


def first_agents(by_group: Mapping[str, Array]) -> dict[str, int]:
    """Return the number of each group's first agent, from any arrays `[rows, agents, ...]`."""
    sizes = (x.shape[1] for x in by_group.values())
    return dict(zip(by_group, itertools.accumulate(sizes, initial=0), strict=False))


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
