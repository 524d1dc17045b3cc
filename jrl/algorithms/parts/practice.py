"""One update of an off-policy actor-critic: its batch, with the networks and hooks bound to it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.actors import Actor
from jrl.algorithms.parts.agents import Agents, params_of
from jrl.algorithms.parts.steps import Reader
from jrl.algorithms.parts.team_view import SOLO
from jrl.distributions.objects import Product
from jrl.spaces.spec import keys_of
from jrl.updates import Learner, Sample, Team, stacked
from jrl.updates.actors import ActorSteps, Joint
from jrl.updates.groups import living, take, weights_of
from jrl.updates.learner import Metrics
from jrl.updates.norms import grad_norm
from jrl.updates.team import Critics

ActorLoss = Callable[[Array, Sample, Array], Array]
"""`loss(q, sample, agent) -> [rows]`, where `q` is what that agent's critics give its `sample`."""


class Networks(NamedTuple):
    """A team's actors, how each group's outputs become actions, and its critics."""

    actors: Agents
    heads: dict[str, Actor]
    critics: Critics


class Practice:
    """One agent is the group `"agent"` of a team. Values are `[rows, columns, critics]`.

    There is one column, or one for each agent that has its own critics or its own world state.

    Attributes:
        lesson: What the hooks get.
        batch: The rows, with each group's actions as `[rows, agents, width]`.
        reward, discount: `[rows, columns]`.
        critics: For rows of `(obs, action)`.
        weights: How much each agent's rows count, `{group: [rows, agents]}`.
    """

    def __init__(
        self, algo: Any, key: Array, lesson: Any, networks: Networks, reader: Reader
    ) -> None:
        """`reader` is that of the hooks' critics, which have no dropout."""
        (own, self._order_key), critics = jax.random.split(key), networks.critics
        self._next_key, self._actor_key, training_key = jax.random.split(own, 3)
        self._algo, self.lesson, self._networks, self.batch = algo, lesson, networks, lesson.batch
        self.critics = replace(reader, network=critics, keys=(training_key, key))
        self._actors = Reader(networks.actors, reader.steps, (key, key), part="actors")
        self.reward = critics.credit(self.batch.obs, self.batch.reward)
        self.discount = jnp.broadcast_to(lesson.discount[:, None], self.reward.shape)
        self.weights = weights_of(self.batch.obs, critics.groups, self.batch.weight)

    def next_actions(self, *smoothing: Any) -> Sample:
        """Return each group's choice at `next_obs`, by its target actors if it has any."""
        obs, heads = self.batch.next_obs, self._networks.heads
        params = {group: actor.slow for group, actor in self.lesson.state.team.actors.items()}
        outputs, keys = self._actors.next_apply(params, obs), keys_of(self._next_key, heads)
        each = {
            g: heads[g].sample(keys[g], outputs[g], obs["agents"][g], *smoothing) for g in heads
        }
        return Sample(*({g: x[part] for g, x in each.items()} for part in range(3)))

    def policy(self) -> Product:
        """Return one agent's present distribution `[rows, 1]` at `obs`."""
        outputs = self._actors.apply(params_of(self.lesson.state.team.actors), self.batch.obs)
        seen = self.batch.obs["agents"][SOLO]
        return self._networks.heads[SOLO].distribution(outputs[SOLO], seen, None)

    def next_q(self, action: Joint) -> Array:
        """Return the target critics' values of `action` at `next_obs`."""
        params = self.lesson.state.team.critic.target_params
        return self.critics.next_apply(params, (self.batch.next_obs, action))

    def entropy_bonus(self, later: Sample, temperature: Array) -> Array:
        """Return what each column earns for `-temperature * log_prob` of the living agents."""
        obs = self.batch.next_obs
        entropy = {group: living(obs, group, -x) for group, x in later.log_prob.items()}
        return self._networks.critics.credit(obs, entropy, temperature)

    def adjusted(self, target: Array) -> Array:
        return self._algo.adjusted(self.lesson, target)

    def fit_critics(self, loss: Any, forward: Any = None) -> tuple[Team, Metrics]:
        """Take one step down `loss(q)`, of the batch's actions or of what `forward` gives."""
        algo, team = self._algo, self.lesson.state.team
        optimizer = algo.transform(algo.critic_learning_rate, self.lesson.state.clock)
        critic, metrics = team.critic.fit(
            forward or self.critics.forward,
            loss,
            stacked(optimizer) if team.per_agent else optimizer,
            partial(algo._extra_loss, self.lesson),
            lambda grads: {"critic_grad_norm": grad_norm(grads, team.per_agent)},
        )
        return team.replace(critic=critic), metrics

    def fit_actors(
        self, team: Team, loss: ActorLoss, recorded: bool = True, in_turns: bool = False
    ) -> tuple[Team, Metrics]:
        """Take each actor's step against the team's critics, and return metrics `[agents]`.

        They move `in_turns`, in a fresh random order, or else at once, each while its teammates do
        what is `recorded` or follow their policies.
        """
        algo, state = self._algo, self.lesson.state
        choose = partial(self._choose, self._actors.carry(params_of(state.team.actors)) or {})
        value = partial(self._value, team.critic, self.critics.carry(state.team.critic.params))

        def total(joint: Joint, agent: Array, sample: Sample) -> Array:
            own = loss(value(joint, agent), sample, agent)
            return own + algo._extra_actor_loss(self.lesson, joint)

        optimizer = algo.transform(algo.actor_learning_rate, state.clock)
        steps = ActorSteps(choose, total, self.weights, optimizer, measures=True)
        agents = sum(self._networks.actors.sizes.values())
        order = jax.random.permutation(self._order_key, agents) if in_turns else None
        others = self.batch.action if recorded else None
        actors, metrics = steps.take(self._actor_key, team.actors, others, order)
        return team.replace(actors=actors), metrics

    def _choose(
        self, carry: Any, group: str, params: Any, key: Array, member: Any, learning: bool
    ) -> tuple[Sample, Any]:
        own = self.batch.obs["agents"][group], carry.get(group)
        obs, carry = own if member is None else take(own, member, axis=1)
        reader = replace(self._actors, keys=(key, key))
        outputs, state = reader.run(
            self._networks.actors.groups[group], params, obs, carry, learning
        )
        return self._networks.heads[group].sample(key, outputs, obs), state

    def _value(self, critic: Learner, carry: Any, joint: Joint, agent: Array) -> Array:
        critics = self._networks.critics
        own = critics.of_agent(agent, critic.params, (self.batch.obs, joint), carry)
        return self.critics.run(critics.member, *own)[0]
