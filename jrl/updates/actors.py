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

from jrl.updates.groups import Sample, first_agents, in_turns, keys_of, put, take
from jrl.updates.learner import Learner, Metrics, stacked

Joint = dict[str, Array]
Learners = dict[str, Learner]


@dataclass
class ActorSteps:
    """Each step returns the learners, and each agent's `"loss"` and `"entropy"`, `[agents]`.

    Attributes:
        choose: `choose(group, params, key, member, learning)` gives the `Sample`
            `[rows, agents, ...]` of a group or, unless that is None, of one member, and the new
            state of the network.
        loss: `loss(joint, agent, sample)` gives `[rows]`, for the agent with that number, whose
            `sample` is its part of the `joint` action.
        weights: `{group: [rows, agents]}`, in the order of the groups.
        optimizer: The transform for one agent.
    """

    choose: Callable[[str, Any, Array, Array | None, bool], tuple[Sample, Any]]
    loss: Callable[[Joint, Array, Sample], Array]
    weights: Mapping[str, Array]
    optimizer: optax.GradientTransformation

    def at_once(self, key: Array, learners: Learners, others: Joint | None) -> tuple[Learners, Any]:
        """Each tries its own action while the `others` do that, or follow their policies."""
        keys = keys_of(key, self.weights)
        joint = others or self._joint(keys, learners)
        steps = {g: self._step(g, learners[g], keys[g], joint, None) for g in keys}
        metrics = jax.tree.map(lambda *x: jnp.concatenate(x), *(x[1] for x in steps.values()))
        return {group: learner for group, (learner, _) in steps.items()}, metrics

    def one_by_one(self, key: Array, learners: Learners, order: Array) -> tuple[Learners, Any]:
        """In that `order`, each sees the new policies of those before it."""
        keys = keys_of(key, self.weights)

        def turn(group: str, member: Array, before: Any) -> tuple[Any, Metrics]:
            (learners, joint), key = before, jax.random.fold_in(keys[group], member)
            # Slices clamp their index, so with shared params every turn moves the one copy.
            own, metrics = self._step(group, take(learners[group], member), key, joint, member)
            action = self.choose(group, own.params, key, member, False)[0].action
            learners = learners | {group: put(learners[group], own, member)}
            joint = joint | {group: put(joint[group], action, member, axis=1)}
            return (learners, joint), jax.tree.map(lambda x: x[0], metrics)

        start = dict(learners), self._joint(keys, learners)
        (learners, _), metrics = in_turns(turn, start, order, first_agents(self.weights))
        return learners, metrics

    def _joint(self, keys: dict[str, Array], learners: Learners) -> Joint:
        return {g: self.choose(g, learners[g].params, keys[g], None, False)[0].action for g in keys}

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
            # Each copy of the params gets its own agent's gradient, and a shared one their mean.
            return losses.mean() * len(jax.tree.leaves(learner.params)[0]), metrics

        learner, metrics = learner.fit(
            lambda params: self.choose(group, params, key, member, True),
            loss,
            stacked(self.optimizer),
        )
        return learner, {"loss": metrics["losses"], "entropy": metrics["entropy"]}
