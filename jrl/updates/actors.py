"""The steps of a team's actors: all at once, or one by one.

A group's learner holds params `[copies, ...]`, with a copy for each agent or one that all share.
It is created with `stacked(optimizer)`. Agents are numbered through the groups in order.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.core.inputs import as_shape
from jrl.networks.calls import Function, Group
from jrl.spaces.spec import keys_of
from jrl.updates.groups import (
    Sample,
    first_agents,
    in_turns,
    put,
    take,
    weights_of,
)
from jrl.updates.learner import Learner, Metrics, stacked
from jrl.updates.norms import of_stack

Joint = dict[str, Array]
Learners = dict[str, Learner]
Actor = Callable[[Any, Any, Array], Sample | Array]
"""`actor(params, obs, key)`, for one agent's params and observations `[batch, ...]`."""
Value = Callable[[Joint, Array], Array]
"""`value(joint_action, agent) -> [batch]`: what the agent with that number wants to raise."""


def simultaneous_actor_update(
    key: Array,
    learners: Learners,
    obs: dict[str, Any],
    teammate_actions: Joint | None,
    *,
    actors: Mapping[str, Actor],
    value: Value,
    optimizer: optax.GradientTransformation,
    temperature: Array | None = None,
    weight: Array | None = None,
) -> tuple[Learners, Metrics]:
    """Move every actor up its value at once, as MADDPG does. Targets are left alone.

    Args:
        key: For the actors' sampling.
        learners: Each group's learner, with params `[copies, ...]` and a `stacked` optimizer.
        obs: `{group: [batch, agents, ...]}`.
        teammate_actions: What the others do while an agent tries its own action, as
            `{group: [batch, agents, width]}`. None asks their current policies.
        actors: Each group's `Actor`, in the order of the groups.
        value: The critic, closed over its params and the world state. It gets no gradient.
        optimizer: The transform for one agent.
        temperature: Each agent's weight on entropy, `[agents]`.
        weight: Each row's weight in the loss and in the entropy, `[batch]`.

    Returns:
        The learners, and each agent's `"loss"` and `"entropy"`, both `[agents]`.
    """
    steps = plain_steps({"agents": obs}, actors, value, optimizer, temperature, weight)
    return steps.take(key, learners, teammate_actions, None)


def sequential_actor_update(
    key: Array,
    learners: Learners,
    obs: dict[str, Any],
    order: Array,
    *,
    actors: Mapping[str, Actor],
    value: Value,
    optimizer: optax.GradientTransformation,
    temperature: Array | None = None,
    weight: Array | None = None,
) -> tuple[Learners, Metrics]:
    """Move the actors one by one, as HADDPG does. Each sees its forerunners' new policies.

    `order` `[agents]` is a permutation of the agents' numbers. The other arguments and the result
    are those of `simultaneous_actor_update`.
    """
    steps = plain_steps({"agents": obs}, actors, value, optimizer, temperature, weight)
    return steps.take(key, learners, None, order)


def temperature_update(
    learner: Learner, entropy: Array, target: Array, *, optimizer: optax.GradientTransformation
) -> Learner:
    """Raise each log temperature in `learner.params` while `entropy` is below `target`."""
    return learner.minimize(lambda log: (jnp.sum(log * (entropy - target)), {}), optimizer)[0]


@dataclass
class ActorSteps:
    """`take` returns the learners, and each agent's `"loss"` and `"entropy"`, `[agents]`.

    Attributes:
        choose: `choose(group, params, key, member, learning)` gives the `Sample`
            `[rows, agents, ...]` of a group or, unless that is None, of one member, and the new
            state of the network.
        loss: `loss(joint, agent, sample)` gives `[rows]`, for the agent with that number, whose
            `sample` is its part of the `joint` action.
        weights: `{group: [rows, agents]}`, in the order of the groups.
        optimizer: The transform for one agent.
        measures: The metrics also have `"grad_norm"`, the mean over each agent's group, and
            `"outputs"`, the penalty of its first row.
    """

    choose: Callable[[str, Any, Array, Array | None, bool], tuple[Sample, Any]]
    loss: Callable[[Joint, Array, Sample], Array]
    weights: Mapping[str, Array]
    optimizer: optax.GradientTransformation
    measures: bool = False

    def take(
        self, key: Array, learners: Learners, others: Joint | None, order: Array | None
    ) -> tuple[Learners, Metrics]:
        """Each tries its own action while the `others` do that, or with None follow their policies.

        With an `order` they move one by one, and each sees the new policies of those before it.
        """
        keys = keys_of(key, self.weights)
        if not others or order is not None:
            others = {
                g: self.choose(g, learners[g].params, keys[g], None, False)[0].action for g in keys
            }
        if order is not None:
            return self._one_by_one(keys, learners, others, order)
        steps = {g: self._step(g, learners[g], keys[g], others, None) for g in keys}
        metrics = jax.tree.map(lambda *x: jnp.concatenate(x), *(x[1] for x in steps.values()))
        return {group: learner for group, (learner, _) in steps.items()}, metrics

    def _one_by_one(self, keys: Any, learners: Learners, joint: Joint, order: Array) -> Any:
        def turn(group: str, member: Array, before: Any) -> tuple[Any, Metrics]:
            (learners, joint), key = before, jax.random.fold_in(keys[group], member)
            # Slices clamp their index, so with shared params every turn moves the one copy.
            own, metrics = self._step(group, take(learners[group], member), key, joint, member)
            action = self.choose(group, own.params, key, member, False)[0].action
            learners = learners | {group: put(learners[group], own, member)}
            joint = joint | {group: put(joint[group], action, member, axis=1)}
            return (learners, joint), jax.tree.map(lambda x: x[0], metrics)

        start = dict(learners), joint
        (learners, _), metrics = in_turns(turn, start, order, first_agents(self.weights))
        return learners, metrics

    def _step(
        self, group: str, learner: Learner, key: Array, joint: Joint, member: Array | None
    ) -> tuple[Learner, Metrics]:
        everyone, first = jnp.arange(joint[group].shape[1]), first_agents(self.weights)[group]
        members = everyone if member is None else member[None]
        weight = self.weights[group] if member is None else take(self.weights[group], member, 1)

        def of_member(member: Array, sample: Sample) -> Array:
            is_own = everyone[None, :, None] == member
            tried = jnp.where(is_own, sample.action[:, None], joint[group])
            return self.loss(joint | {group: tried}, first + member, sample)

        def loss(sample: Sample) -> tuple[Array, Metrics]:
            losses = (weight * jax.vmap(of_member, (0, 1), 1)(members, sample)).mean(axis=0)
            metrics = {"losses": losses, "entropy": -(weight * sample.log_prob).mean(axis=0)}
            # One row, since a mean over all would be a launch of its own on an accelerator.
            metrics["outputs"] = sample.penalty[0]
            # Each copy of the params gets its own agent's gradient, and a shared one their mean.
            return losses.mean() * len(jax.tree.leaves(learner.params)[0]), metrics

        learner, metrics = learner.fit(
            lambda params: self.choose(group, params, key, member, True),
            loss,
            stacked(self.optimizer),
            measure=of_stack,
        )
        each = {"loss": metrics["losses"], "entropy": metrics["entropy"]}
        more = {
            "grad_norm": metrics["grad_norm"].repeat(len(members)),
            "outputs": metrics["outputs"],
        }
        return learner, each | more if self.measures else each


def plain_steps(
    obs: Any, actors: Any, value: Value, optimizer: Any, temperature: Any, weight: Any
) -> ActorSteps:
    """Return the steps of plain `Actor` functions on a team's `obs`."""
    seen = {group: obs["agents"][group] for group in actors}
    shapes = {group: jax.tree.leaves(x)[0].shape[:2] for group, x in seen.items()}
    if weight is not None:
        weight = as_shape(weight, next(iter(shapes.values()))[:1], jnp.float32, "weight")

    def choose(group: str, params: Any, key: Array, member: Any, _: bool) -> tuple[Sample, Any]:
        own = seen[group] if member is None else take(seen[group], member, axis=1)
        return sample_of(actors[group], params, own, key), {}

    def loss(joint: Joint, agent: Array, sample: Sample) -> Array:
        bonus = 0 if temperature is None else -temperature[agent] * sample.log_prob
        return sample.penalty - value(joint, agent).reshape(sample.penalty.shape) - bonus

    weights = weights_of(obs, {group: shape[1] for group, shape in shapes.items()}, weight)
    return ActorSteps(choose, loss, weights, optimizer)


def sample_of(actor: Actor, params: Any, obs: Any, key: Array) -> Sample:
    """Return a group's `Sample`, with zeros for what its actor leaves out."""
    result = Group(Function(actor), 1).step(params, obs, key=key).outputs
    action, *costs = result if isinstance(result, Sample) else Sample(result)
    return Sample(action, *(jnp.zeros(action.shape[:2]) if x is None else x for x in costs))
