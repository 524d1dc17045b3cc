"""Implicit Q-learning."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.actor_critic import ActorCritic, ActorCriticState
from jrl.algorithms.base.offline import Offline
from jrl.algorithms.parts.steps import as_windows
from jrl.algorithms.parts.team_view import SOLO
from jrl.losses import advantage_weights, expectile_loss, td_target
from jrl.masks import without_mask
from jrl.networks import build_encoder
from jrl.networks.calls import FlaxNetwork
from jrl.networks.heads import Headed, value_head
from jrl.schedules import Clock
from jrl.settings import Chance, NonNegative, fixed, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner, stacked
from jrl.updates.critic import td_metrics
from jrl.updates.learner import Metrics
from jrl.updates.norms import of_stack


class ImplicitQState(ActorCriticState):
    """With the network of the states' values."""

    value: Learner


class ImplicitQ(Offline, ActorCritic):
    """Implicit Q-learning (Kostrikov et al., 2022), for any actions. SAC can `start_from` it.

    It never asks the critics about an action that is not in the data.
    """

    tunable: ClassVar[tuple[str, ...]] = ("expectile", "beta")
    takes_memory: ClassVar[bool] = False
    _addon_hooks: ClassVar[tuple[str, ...]] = ()

    expectile: Chance = setting(
        0.7, "Toward 1, a state is worth as much as its best logged action."
    )
    beta: NonNegative = setting(3.0, "An action is cloned with the weight exp(beta * advantage).")
    logit_penalty, policy_delay, sequence_length, burn_in = fixed(0.0, 1, 2, 0)

    def learn(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        practice, (actors, heads, _) = self._practice(key, state, batch), self._networks(state.spec)
        rows, values = practice.batch, self._values(state.spec)
        action = jax.tree.map(lambda x: x[:, :1], as_windows(batch).action)
        logged = practice.critics.apply(state.team.critic.target_params, (rows.obs, rows.action))
        logged, seen = logged[:, 0].min(axis=-1), rows.obs["agents"][SOLO]

        def value_loss(v: Array) -> tuple[Array, Metrics]:
            return rows.mean(expectile_loss(logged - v, self.expectile)), {"advantage": logged - v}

        forward = partial(values._learning, rows.obs["state"][0], key)
        optimizer = self.transform(self.critic_learning_rate, state.clock)
        value, of_value = state.value.fit(forward, value_loss, optimizer)
        weight = advantage_weights(of_value["advantage"], self.beta)

        def actor_loss(outputs: Array) -> tuple[Array, Metrics]:
            return -rows.mean(weight * heads[SOLO].log_prob(outputs, seen, action)[:, 0]), {}

        forward = partial(actors.groups[SOLO]._learning, seen, key)
        optimizer = stacked(self.transform(self.actor_learning_rate, state.clock))
        actor, of_actor = state.team.actors[SOLO].fit(
            forward, actor_loss, optimizer, None, of_stack
        )

        next_value = values.step(state.value.params, rows.next_obs["state"][0]).outputs[:, None]
        target = practice.adjusted(td_target(practice.reward, practice.discount, next_value))

        def critic_loss(q: Array) -> tuple[Array, Metrics]:
            error = target[..., None] - q
            return rows.mean((error**2).sum(axis=(1, 2))), td_metrics(q, error)

        team, metrics = practice.fit_critics(critic_loss)
        clock, tau = self.target_step(state.clock)
        team = team.replace(actors={SOLO: actor}).move_targets(tau)
        metrics |= {"value_loss": of_value["loss"]} | {f"actor_{k}": x for k, x in of_actor.items()}
        return state.replace(
            clock=clock, team=team, value=value, updates=state.updates + 1
        ), metrics

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> ImplicitQState:
        own, key = jax.random.split(key)
        value = self.new_learner(self._values(spec).init(own), self.critic_learning_rate, clock)
        team = super().initial_state(key, spec, clock).team
        value = value.replace(target_params=None)
        return ImplicitQState(spec, clock, team, None, jnp.uint32(0), value)

    def _values(self, spec: Spec) -> FlaxNetwork:
        spaces = without_mask(spec.observation)
        return FlaxNetwork(Headed(build_encoder(self.critic_encoder, spaces), value_head), spaces)
