"""The MADDPG family's steps for plain functions: the actors' alone, and a team's whole update."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape, match_name
from jrl.networks.calls import Function, Group
from jrl.transition import Transition, as_batch
from jrl.updates.actors import ActorSteps, Joint, Learners
from jrl.updates.critic import critic_update
from jrl.updates.critics import Critics
from jrl.updates.groups import Sample, keys_of, living, take, weights_of
from jrl.updates.learner import Learner, Metrics, stacked

Actor = Callable[[Any, Any, Array], Sample | Array]
"""`actor(params, obs, key)`, for one agent's params and observations `[batch, ...]`."""
Value = Callable[[Joint, Array], Array]
"""`value(joint_action, agent) -> [batch]`: what the agent with that number wants to raise."""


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
    steps = _steps({"agents": obs}, actors, value, optimizer, temperature, weight)
    return steps.at_once(key, learners, teammate_actions)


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
    steps = _steps({"agents": obs}, actors, value, optimizer, temperature, weight)
    return steps.one_by_one(key, learners, order)


def team_update(
    key: Array,
    team: Team,
    batch: Transition,
    *,
    actors: Mapping[str, Actor],
    critic: Callable[[Any, Any, Joint], Array],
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
) -> tuple[Team, Metrics]:
    """Step the critic, then the actors against the new critic, then move the targets.

    Args:
        key: For the actors' sampling.
        team: From `Team.create`, with the same optimizers.
        batch: `obs` is `{"agents": {group: [batch, agents, ...]}}`, with any `"state"` and
            `"alive"`, and `action` is `{group: [batch, agents, width]}`. `reward` is
            `{group: [batch, agents]}` or, for a shared critic, its sum `[batch]`.
        actors: Each group's `Actor`, in the order of the groups.
        critic: `critic(params, state, action) -> [batch]`, or with `twin` `[batch, 2]`. Without a
            state it gets `obs["agents"]`.
        actor_optimizer, critic_optimizer: The transforms for one network.
        gamma, use_proper_time_limits, twin: As in `critic_update`.
        tau: How far the targets move.
        teammate_actions: Where an actor's loss takes the others' actions from.
        order: If given, the actors move one by one in this order, against current policies.
        next_actors: Used in place of `actors` for the next action, as TD3 adds noise there.
        temperature: Each agent's weight on entropy, `[agents]`, as in SAC.
        actors_due: If false, which may be traced, only the critic moves.

    Returns:
        The team, and the metrics of `critic_update` with `"actor_loss"` and `"entropy"`, both
        `[agents]` and zero where the actors were not due.
    """
    batch, (next_key, actor_key) = as_batch(batch), jax.random.split(key)
    groups, obs = {g: batch.action[g].shape[1] for g in actors}, batch.obs
    critics = Critics(Function(lambda params, x, _: critic(params, *x)), groups, team.per_agent)
    later = {
        g: _sample((next_actors or actors)[g], team.actors[g].slow, batch.next_obs["agents"][g], k)
        for g, k in keys_of(next_key, groups).items()
    }
    entropy = {g: living(batch.next_obs, g, -x.log_prob) for g, x in later.items()}
    learner, metrics = critic_update(
        team.critic,
        batch.replace(reward=_rewards(batch, critics)),
        {group: sample.action for group, sample in later.items()},
        apply=lambda params, *inputs: critics.step(params, inputs).outputs,
        optimizer=stacked(critic_optimizer) if team.per_agent else critic_optimizer,
        gamma=gamma,
        use_proper_time_limits=use_proper_time_limits,
        twin=twin,
        next_bonus=None if temperature is None else critics.credit(obs, entropy, temperature),
    )

    def value(joint: Joint, agent: Array) -> Array:
        q = critics.member.step(*critics.of_agent(agent, learner.params, (obs, joint), None))[0]
        # TD3 follows its first critic, and SAC the lower one.
        return q if not twin else q[:, 0] if temperature is None else q.min(axis=1)

    def move(team: Team) -> tuple[Team, Metrics]:
        steps = _steps(obs, actors, value, actor_optimizer, temperature, batch.weight)
        source = match_name(teammate_actions, ("buffer", "policy"), "teammate_actions")
        moved, results = (
            steps.at_once(actor_key, team.actors, batch.action if source == "buffer" else None)
            if order is None
            else steps.one_by_one(actor_key, team.actors, order)
        )
        results = {"actor_loss": results["loss"], "entropy": results["entropy"]}
        return team.replace(actors=moved).move_targets(tau), results

    idle = dict.fromkeys(("actor_loss", "entropy"), jnp.zeros(sum(groups.values())))
    team, results = jax.lax.cond(
        actors_due, move, lambda x: (x, idle), team.replace(critic=learner)
    )
    return team, metrics | results


def temperature_update(
    learner: Learner, entropy: Array, target: Array, *, optimizer: optax.GradientTransformation
) -> Learner:
    """Raise each log temperature in `learner.params` while `entropy` is below `target`."""
    return learner.minimize(lambda log: (jnp.sum(log * (entropy - target)), {}), optimizer)[0]


def _steps(
    obs: Any, actors: Any, value: Value, optimizer: Any, temperature: Any, weight: Any
) -> ActorSteps:
    seen = {group: obs["agents"][group] for group in actors}
    shapes = {group: jax.tree.leaves(x)[0].shape[:2] for group, x in seen.items()}
    if weight is not None:
        weight = as_shape(weight, next(iter(shapes.values()))[:1], jnp.float32, "weight")

    def choose(group: str, params: Any, key: Array, member: Any, _: bool) -> tuple[Sample, Any]:
        own = seen[group] if member is None else take(seen[group], member, axis=1)
        return _sample(actors[group], params, own, key), {}

    def loss(joint: Joint, agent: Array, sample: Sample) -> Array:
        bonus = 0 if temperature is None else -temperature[agent] * sample.log_prob
        return sample.penalty - value(joint, agent).reshape(sample.penalty.shape) - bonus

    weights = weights_of(obs, {group: shape[1] for group, shape in shapes.items()}, weight)
    return ActorSteps(choose, loss, weights, optimizer)


def _sample(actor: Actor, params: Any, obs: Any, key: Array) -> Sample:
    """Return a group's `Sample`, with zeros for what its actor leaves out."""
    result = Group(Function(actor), 1).step(params, obs, key=key).outputs
    action, *costs = result if isinstance(result, Sample) else Sample(result)
    return Sample(action, *(jnp.zeros(action.shape[:2]) if x is None else x for x in costs))


def _rewards(batch: Transition, critics: Critics) -> Array:
    rows = len(batch.terminated)
    if not isinstance(batch.reward, Mapping):
        total = as_shape(batch.reward, (rows, 1), jnp.float32, "reward")
        return total if critics.per_agent else total.repeat(critics.columns(batch.obs), axis=1)
    sizes = critics.groups.items()
    each = {
        g: as_shape(batch.reward[g], (rows, n), jnp.float32, f"reward[{g!r}]") for g, n in sizes
    }
    return critics.credit(batch.obs, each)
