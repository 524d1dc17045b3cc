"""The steps of a team's actors: all at once, or one by one.

A group's learner holds params `[copies, ...]`, with a copy for each agent or one that all share.
It is created with `stacked(optimizer)`. Agents are numbered through the groups in order.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.core.inputs import as_shape
from jrl.transition import weighted_mean
from jrl.updates.groups import (
    Actor,
    filled,
    first_agents,
    in_turns,
    put,
    sample_group,
    take,
    train_group,
)
from jrl.updates.learner import Learner, Metrics, TrainApply, stacked, stateless

Value = Callable[[dict[str, Array], Array], Array]
"""`value(joint_action, agent) -> [batch]`: what the agent with that number wants to raise."""


def simultaneous_actor_update(
    key: Array,
    learners: dict[str, Learner],
    obs: dict[str, Any],
    teammate_actions: dict[str, Array] | None,
    *,
    actors: Mapping[str, Actor],
    value: Value,
    optimizer: optax.GradientTransformation,
    temperature: Array | None = None,
    weight: Array | None = None,
    train_actors: Mapping[str, TrainApply] | None = None,
) -> tuple[dict[str, Learner], Metrics]:
    """Move every actor up its value at once, as MADDPG does. Targets are left alone.

    Args:
        key: For the actors' sampling.
        learners: Each group's stacked learner.
        obs: `{group: [batch, agents, ...]}`.
        teammate_actions: What the others do while an agent tries its own action, as
            `{group: [batch, agents, width]}`. None asks their current policies.
        actors: Each group's `Actor`, in the order of the groups.
        value: The critic, closed over its params and the world state. It gets no gradient.
        optimizer: The transform for one agent.
        temperature: Each agent's weight on entropy, `[agents]`.
        weight: Each row's weight in the loss and in the entropy, `[batch]`.
        train_actors: Used in place of `actors` under the gradient. Each returns its `Sample`
            and its new collections.

    Returns:
        The learners, and each agent's `"loss"` and `"entropy"`, both `[agents]`.
    """
    keys = _keys(key, actors)
    joint = teammate_actions or _joint_action(keys, learners, obs, actors)
    updated, metrics = {}, []
    for group, first in first_agents(obs, actors).items():
        members = jnp.arange(joint[group].shape[1])
        actor = train_actors[group] if train_actors else stateless(actors[group])
        sample = functools.partial(train_group, actor, obs=obs[group], key=keys[group])
        objective = _objective(sample, joint, group, first, members, value, temperature, weight)
        updated[group], results = learners[group].minimize(objective, stacked(optimizer))
        metrics.append({"loss": results["losses"], "entropy": results["entropy"]})
    return updated, jax.tree.map(lambda *parts: jnp.concatenate(parts), *metrics)


def sequential_actor_update(
    key: Array,
    learners: dict[str, Learner],
    obs: dict[str, Any],
    order: Array,
    *,
    actors: Mapping[str, Actor],
    value: Value,
    optimizer: optax.GradientTransformation,
    temperature: Array | None = None,
    weight: Array | None = None,
    train_actors: Mapping[str, TrainApply] | None = None,
) -> tuple[dict[str, Learner], Metrics]:
    """Move the actors one by one, as HADDPG does. Each sees its forerunners' new policies.

    `order` `[agents]` is a permutation of the agents' numbers. The other arguments and the result
    are those of `simultaneous_actor_update`.
    """
    keys, firsts = _keys(key, actors), first_agents(obs, actors)

    def turn(group: str, member: Array, before: Any) -> tuple[Any, Metrics]:
        learners, joint = before
        seen, key = take(obs[group], member, axis=1), jax.random.fold_in(keys[group], member)
        actor = train_actors[group] if train_actors else stateless(actors[group])
        sample = functools.partial(train_group, actor, obs=seen, key=key)
        objective = _objective(
            sample, joint, group, firsts[group], member[None], value, temperature, weight
        )
        # Slices clamp their index, so with shared params every member's turn moves the one copy.
        own, results = take(learners[group], member).minimize(objective, stacked(optimizer))
        learners = learners | {group: put(learners[group], own, member)}
        action = sample_group(actors[group], own.params, seen, key).action
        joint = joint | {group: put(joint[group], action, member, axis=1)}
        return (learners, joint), {"loss": results["losses"][0], "entropy": results["entropy"][0]}

    start = dict(learners), _joint_action(keys, learners, obs, actors)
    (learners, _), metrics = in_turns(turn, start, order, firsts)
    return learners, metrics


def _objective(
    sample: TrainApply,
    joint: dict[str, Array],
    group: str,
    first: int,
    members: Array,
    value: Value,
    temperature: Array | None,
    weight: Array | None,
) -> Callable[[Any], tuple[Array, Metrics]]:
    """Return the loss of some `members` of a group, each of whom changes only its own action."""
    if weight is not None:
        weight = as_shape(weight, joint[group].shape[:1], jnp.float32, "weight")

    def value_of(member: Array, action: Array) -> Array:
        is_own = jnp.arange(joint[group].shape[1])[None, :, None] == member
        tried = jnp.where(is_own, action[:, None], joint[group])
        return weighted_mean(value(joint | {group: tried}, first + member), weight).mean()

    def objective(params: Any) -> tuple[Array, Metrics]:
        result, collections = sample(params)
        action, log_prob, penalty = filled(result)
        entropy = -weighted_mean(log_prob, weight)
        losses = weighted_mean(penalty, weight) - jax.vmap(value_of, (0, 1))(members, action)
        if temperature is not None:
            losses -= temperature[first + members] * entropy
        # Each copy of the params gets its own agent's gradient, and a shared one their mean.
        copies = len(jax.tree.leaves(params)[0])
        metrics = {"losses": losses, "entropy": entropy, "collections": collections}
        return losses.mean() * copies, metrics

    return objective


def _keys(key: Array, actors: Mapping[str, Actor]) -> dict[str, Array]:
    return dict(zip(actors, jax.random.split(key, len(actors)), strict=True))


def _joint_action(keys: Any, learners: Any, obs: Any, actors: Any) -> dict[str, Array]:
    return {g: sample_group(actors[g], learners[g].params, obs[g], keys[g]).action for g in actors}
