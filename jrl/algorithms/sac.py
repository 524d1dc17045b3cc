"""Soft actor-critic."""

from typing import Any, ClassVar

import jax.numpy as jnp
import optax
from jax import Array

from jrl.algorithms.base.actor_critic import ActorCriticState, of_actors
from jrl.algorithms.base.sde import SoftActorCritic
from jrl.algorithms.parts.practice import ActorLoss, Practice
from jrl.losses import td_target
from jrl.schedules import Clock
from jrl.settings import Finite, NonNegative, Positive, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner, Sample, Team, temperature_update
from jrl.updates.critic import td_metrics
from jrl.updates.learner import Metrics


class SAC(SoftActorCritic):
    """Soft actor-critic with a tuned temperature (Haarnoja et al., 2018)."""

    tunable: ClassVar[tuple[str, ...]] = ("gamma", "tau", "temperature_rate")

    temperature: Positive = setting(0.1, "The weight on entropy at the start.")
    temperature_rate: NonNegative = setting(1e-3, "The step size of that weight. 0 fixes it.")
    target_entropy: Finite | None = setting(None, "What that weight aims for, for each agent.")

    def learn(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        practice, temperature = self._practice(key, state, batch), jnp.exp(state.temperature.params)

        def actor_loss(q: Array, sample: Sample, agent: Array) -> Array:
            soft_value = self._value(q) - temperature[agent] * sample.log_prob
            return -soft_value + self.logit_penalty * sample.penalty

        def actor_step(state: Any) -> tuple[ActorCriticState, Metrics]:
            team, metrics = self._fit_actors(practice, state.team, actor_loss)
            entropy, goal = metrics["entropy"], self._target_entropy(state.spec, practice)
            optimizer = optax.adam(self.temperature_rate)
            tuned = temperature_update(state.temperature, entropy, goal, optimizer=optimizer)
            metrics = of_actors(metrics) | {"entropy": entropy}
            return state.replace(team=team, temperature=tuned), metrics

        later = practice.next_actions()
        bonus = practice.entropy_bonus(later, temperature)  # -temperature * later.log_prob
        team, metrics = self._fit_critics(practice, later, bonus)
        state, more = self._delayed(state.replace(team=team), actor_step, "entropy")
        return state, metrics | more | {"temperature": jnp.exp(state.temperature.params).mean()}

    def _fit_critics(self, practice: Practice, later: Sample, bonus: Array) -> tuple[Team, Metrics]:
        next_value = practice.next_q(later.action).min(axis=-1) + bonus
        target = practice.adjusted(td_target(practice.reward, practice.discount, next_value))

        def loss(q: Array) -> tuple[Array, Metrics]:
            error = target[..., None] - q
            return practice.batch.mean((error**2).sum(axis=(1, 2))), td_metrics(q, error)

        return practice.fit_critics(loss)

    def _fit_actors(self, practice: Practice, team: Team, loss: ActorLoss) -> tuple[Team, Metrics]:
        return practice.fit_actors(team, loss)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> ActorCriticState:
        agents = sum(spec.groups.values()) or 1
        log_temperature = jnp.full(agents, jnp.log(self.temperature), jnp.float32)
        temperature = Learner.create(log_temperature, optax.adam(self.temperature_rate), False)
        return super().initial_state(key, spec, clock).replace(temperature=temperature)

    def _target_entropy(self, spec: Spec, practice: Practice) -> Array:
        """Return each agent's, with its rows weighed as their entropies are."""
        heads, obs, given = self._networks(spec).heads, practice.batch.obs, self.target_entropy
        each = (
            weight * (heads[g].target_entropy(obs["agents"][g]) if given is None else given)
            for g, weight in practice.weights.items()
        )
        return jnp.concatenate([x.mean(axis=0) for x in each])
