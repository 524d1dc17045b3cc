"""A team's learners and Q functions, and the MADDPG family's whole update for plain functions."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape, match_name
from jrl.networks.calls import Ensemble, Function, Group, Mode, Network, Pass
from jrl.spaces.definitions import is_per_agent
from jrl.spaces.spec import keys_of
from jrl.transition import Transition, as_batch
from jrl.updates.actors import Actor, Joint, plain_steps, sample_of
from jrl.updates.critic import critic_update
from jrl.updates.groups import living
from jrl.updates.learner import Learner, Metrics, stacked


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


@dataclass
class Critics(Network):
    """From `(obs, joint action)` to values `[batch, time, columns, ...]`.

    There is a column for each agent if these differ in their critics or their world states, and
    otherwise one. What the dead do is not shown.

    Attributes:
        member: One critic, from `(world state, joint action)`.
        per_agent: Each agent has its own variables and reward. Otherwise rewards are summed.
    """

    member: Network
    groups: Mapping[str, int]
    per_agent: bool

    @property
    def recurrent(self) -> bool:
        return self.member.recurrent

    def init(self, key: Array) -> Any:
        return self._ensemble.init(key)

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        obs, rest = inputs[0], (carry, starts, key, mode)
        state, action = self._seen(inputs, axis=2)
        if self._has_own_states(obs):
            action = jax.tree.map(lambda x: x[:, :, None].repeat(self._agents, axis=2), action)
            copies = variables if self.per_agent else jax.tree.map(lambda x: x[None], variables)
            result = Group(self.member, 1)(copies, (state, action), *rest)
            kept = result.state if self.per_agent else jax.tree.map(lambda x: x[0], result.state)
            return result._replace(state=kept)
        return self._ensemble(variables, (state, action), *rest)

    def of_agent(self, agent: Array, variables: Any, inputs: Any, carry: Any) -> tuple[Any, ...]:
        """Return the variables, the rows of inputs and the carry with which `member` serves one."""
        (state, action), own_state = self._seen(inputs, axis=1), self._has_own_states(inputs[0])
        variables = jax.tree.map(lambda x: x[agent] if self.per_agent else x, variables)
        state = jax.tree.map(lambda x: x[:, agent] if own_state else x, state)
        carry = jax.tree.map(lambda x: x[:, agent] if self.are_apart(inputs[0]) else x, carry)
        return variables, (state, action), carry

    def credit(self, obs: Any, by_group: Mapping[str, Array], rates: Array | None = None) -> Array:
        """Return what each column earns, `[rows, columns]`, from what agents earn at `rates`."""
        own = jnp.concatenate([by_group[group] for group in self.groups], axis=1)
        own = own if rates is None else rates[None] * own
        if self.per_agent:
            return own
        return own.sum(axis=1, keepdims=True).repeat(self.columns(obs), axis=1)

    def are_apart(self, obs: Any) -> bool:
        """Whether each agent has a column."""
        return self.per_agent or self._has_own_states(obs)

    def columns(self, obs: Any) -> int:
        return self._agents if self.are_apart(obs) else 1

    @property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.member, self._agents if self.per_agent else None)

    @property
    def _agents(self) -> int:
        return sum(self.groups.values())

    def _has_own_states(self, obs: Any) -> bool:
        return is_per_agent(obs.get("state"), self.groups)

    def _seen(self, inputs: Any, axis: int) -> tuple[Any, Any]:
        obs, action = inputs
        state = obs.get("state", obs["agents"])
        if self._has_own_states(obs):
            state = jax.tree.map(lambda *x: jnp.concatenate(x, axis), *map(state.get, self.groups))
        return state, {group: living(obs, group, action[group]) for group in self.groups}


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
        g: sample_of(
            (next_actors or actors)[g], team.actors[g].slow, batch.next_obs["agents"][g], k
        )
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
        steps = plain_steps(obs, actors, value, actor_optimizer, temperature, batch.weight)
        source = match_name(teammate_actions, ("buffer", "policy"), "teammate_actions")
        recorded = batch.action if source == "buffer" else None
        moved, results = steps.take(actor_key, team.actors, recorded, order)
        results = {"actor_loss": results["loss"], "entropy": results["entropy"]}
        return team.replace(actors=moved).move_targets(tau), results

    idle = dict.fromkeys(("actor_loss", "entropy"), jnp.zeros(sum(groups.values())))
    team, results = jax.lax.cond(
        actors_due, move, lambda x: (x, idle), team.replace(critic=learner)
    )
    return team, metrics | results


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
