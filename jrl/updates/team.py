"""The whole update of a team: the critic, then the actors, then the targets."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape, match_name
from jrl.transition import Transition, as_batch
from jrl.updates.actors import sequential_actor_update, simultaneous_actor_update
from jrl.updates.critic import critic_update
from jrl.updates.groups import Actor, sample_group
from jrl.updates.learner import Learner, Metrics, Objective, TrainApply, stacked
from jrl.updates.team_critics import Critic, for_each_agent, training_each_agent, world_state


class Team(struct.PyTreeNode):
    """The learners of a team.

    Attributes:
        actors: For each group, params `[copies, ...]`: a copy for each agent, or one for all.
        critic: One critic's params, or `[agents, ...]` over all groups if `per_agent`.
        per_agent: Each agent has its own critic and reward. Otherwise rewards are summed.
    """

    actors: dict[str, Learner]
    critic: Learner
    per_agent: bool = struct.field(pytree_node=False)

    @classmethod
    def create(
        cls,
        actor_params: Mapping[str, Any],
        critic_params: Any,
        *,
        actor_optimizer: optax.GradientTransformation,
        critic_optimizer: optax.GradientTransformation,
        per_agent: bool = False,
        actor_targets: bool = True,
        collections: str | Collection[str] = (),
        critic_target: bool = True,
    ) -> Self:
        """Start every learner. Each optimizer is the transform for one network."""
        actors = {
            group: Learner.create(params, stacked(actor_optimizer), actor_targets, collections)
            for group, params in actor_params.items()
        }
        optimizer = stacked(critic_optimizer) if per_agent else critic_optimizer
        critic = Learner.create(critic_params, optimizer, critic_target, collections)
        return cls(actors, critic, per_agent)

    def move_targets(self, tau: ArrayLike) -> Self:
        """Move every target a fraction `tau` of the way to its network."""
        actors = {group: actor.move_target(tau) for group, actor in self.actors.items()}
        return self.replace(actors=actors, critic=self.critic.move_target(tau))


def team_update(
    key: Array,
    team: Team,
    batch: Transition,
    *,
    actors: Mapping[str, Actor],
    critic: Critic,
    actor_optimizer: optax.GradientTransformation,
    critic_optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    tau: ArrayLike,
    teammate_actions: Literal["buffer", "policy"] = "buffer",
    order: Array | None = None,
    next_actors: Mapping[str, Actor] | None = None,
    twin: bool = False,
    temperature: Array | None = None,
    use_proper_time_limits: bool = True,
    actors_due: Any = True,
    adjust_target: Callable[[Array], Array] | None = None,
    extra_loss: Objective | None = None,
    extra_actor_loss: Callable[[dict[str, Array]], Any] | None = None,
    train_actors: Mapping[str, TrainApply] | None = None,
    train_critic: TrainApply | None = None,
    critic_step: Callable[..., tuple[Learner, Metrics]] | None = None,
    actor_value: Callable[[Array], Array] | None = None,
) -> tuple[Team, Metrics]:
    """Step the critic, then the actors against the new critic, then move the targets.

    Args:
        key: For the actors' sampling.
        team: From `Team.create`, with the same optimizers.
        batch: `obs` is `{"agents": {group: [batch, agents, ...]}, "state": ...}`, and `action` is
            `{group: [batch, agents, width]}`. `reward` is `{group: [batch, agents]}` or, for a
            shared critic, its sum `[batch]`. Without a state the critic gets `obs["agents"]`.
        actors: Each group's `Actor`, in the order of the groups.
        critic: The `Critic`. With `twin` it returns `[batch, 2]`.
        actor_optimizer, critic_optimizer: The transforms for one network.
        gamma, use_proper_time_limits, twin: As in `critic_update`.
        tau: How far the targets move.
        teammate_actions: Where an actor's loss takes the others' actions from.
        order: If given, the actors move one by one in this order, against current policies.
        next_actors: Used in place of `actors` for the next action, as TD3 adds noise there.
        temperature: Each agent's weight on entropy, `[agents]`, as in SAC.
        actors_due: If false, which may be traced, only the critic moves.
        adjust_target, extra_loss: For the critic, as in `critic_update`.
        extra_actor_loss: From the joint action that an actor tries, `[batch]` more of its loss.
        train_actors, train_critic: Used in place of `actors` and `critic` under their own
            gradients. Each takes a key last, and also returns its new collections.
        critic_step: Used in place of `critic_update`, with all its arguments but `twin`.
        actor_value: From the critic's outputs to the values `[batch]` that an actor raises.

    Returns:
        The team, and the metrics of `critic_update` with `"actor_loss"` and `"entropy"`, both
        `[agents]` and zero where the actors were not due.
    """
    batch = as_batch(batch)
    next_key, actor_key = jax.random.split(key)
    state, own_state = world_state(batch.obs, actors)
    next_action, log_prob = _next_action(next_key, team, batch.next_obs, next_actors or actors)

    def credit(per_agent: Array) -> Array:
        """Turn `[batch, agents]` into what each of the critic's values is credited with."""
        if team.per_agent:
            return per_agent
        total = per_agent.sum(axis=1, keepdims=True)
        return jnp.broadcast_to(total, log_prob.shape) if own_state else total

    learner, metrics = (critic_step or functools.partial(critic_update, twin=twin))(
        team.critic,
        batch.replace(
            obs=state,
            reward=credit(_rewards(batch, actors)),
            next_obs=world_state(batch.next_obs, actors)[0],
        ),
        next_action,
        apply=for_each_agent(critic, team.per_agent, own_state),
        optimizer=stacked(critic_optimizer) if team.per_agent else critic_optimizer,
        gamma=gamma,
        use_proper_time_limits=use_proper_time_limits,
        next_bonus=None if temperature is None else credit(-temperature[None] * log_prob),
        adjust_target=adjust_target,
        extra_loss=extra_loss,
        train_apply=train_critic
        and training_each_agent(
            train_critic, jax.random.fold_in(key, 2), log_prob.shape[1], team.per_agent, own_state
        ),
    )

    def value(joint: dict[str, Array], agent: Array) -> Array:
        params = jax.tree.map(lambda x: x[agent] if team.per_agent else x, learner.params)
        q = critic(params, jax.tree.map(lambda x: x[:, agent] if own_state else x, state), joint)
        if actor_value is not None:
            q = actor_value(q)
        elif twin:  # TD3 follows its first critic, and SAC the lower one.
            q = q[:, 0] if temperature is None else q.min(axis=1)
        if extra_actor_loss is None:
            return q
        return q - as_shape(extra_actor_loss(joint), q.shape, jnp.float32, "extra_actor_loss")

    step: Callable[..., Any]
    if order is not None:
        step = functools.partial(sequential_actor_update, order=order)
    else:
        source = match_name(teammate_actions, ("buffer", "policy"), "teammate_actions")
        recorded = batch.action if source == "buffer" else None
        step = functools.partial(simultaneous_actor_update, teammate_actions=recorded)

    def move_actors(team: Team) -> tuple[Team, Metrics]:
        options: dict[str, Any] = {
            "actors": actors,
            "optimizer": actor_optimizer,
            "temperature": temperature,
        }
        options |= {"weight": batch.weight, "train_actors": train_actors}
        moved, results = step(actor_key, team.actors, batch.obs["agents"], value=value, **options)
        results = {"actor_loss": results["loss"], "entropy": results["entropy"]}
        return team.replace(actors=moved).move_targets(tau), results

    def wait(team: Team) -> tuple[Team, Metrics]:
        return team, dict.fromkeys(("actor_loss", "entropy"), jnp.zeros_like(log_prob[0]))

    team = team.replace(critic=learner)
    team, results = (
        move_actors(team)
        if actors_due is True
        else jax.lax.cond(actors_due, move_actors, wait, team)
    )
    return team, metrics | results


def temperature_update(
    learner: Learner, entropy: Array, target: Array, *, optimizer: optax.GradientTransformation
) -> Learner:
    """Raise each log temperature in `learner.params` while `entropy` is below `target`."""
    return learner.minimize(lambda log: (jnp.sum(log * (entropy - target)), {}), optimizer)[0]


def _next_action(
    key: Array, team: Team, obs: Any, actors: Mapping[str, Actor]
) -> tuple[Any, Array]:
    """Return the joint action from the target actors, if there are any, and its log_probs."""
    samples = {}
    for group, group_key in zip(actors, jax.random.split(key, len(actors)), strict=True):
        learner = team.actors[group]
        params = learner.params if learner.target_params is None else learner.target_params
        samples[group] = sample_group(actors[group], params, obs["agents"][group], group_key)
    log_prob = jnp.concatenate([sample.log_prob for sample in samples.values()], axis=1)
    return {group: sample.action for group, sample in samples.items()}, log_prob


def _rewards(batch: Transition, groups: Mapping[str, Any]) -> Array:
    """Return `[batch, agents]`, or `[batch, 1]` for a reward that is already summed."""
    if not isinstance(batch.reward, Mapping):
        return as_shape(batch.reward, (len(batch.terminated), 1), jnp.float32, "reward")
    parts = [
        as_shape(batch.reward[g], batch.action[g].shape[:2], jnp.float32, f"reward[{g!r}]")
        for g in groups
    ]
    return jnp.concatenate(parts, axis=1)
