"""The deterministic actor-critics for one agent."""

from typing import Any, ClassVar

from jax import Array

from jrl.algorithms.base.actor_critic import ActorCritic, ActorCriticState, of_actors
from jrl.losses import td_target
from jrl.settings import NonNegative, Size, setting
from jrl.transition import Transition
from jrl.updates import Sample
from jrl.updates.critic import td_metrics
from jrl.updates.learner import Metrics


class TD3(ActorCritic):
    """DDPG with twin critics, delayed actors and smoothed targets (Fujimoto et al., 2018).

    Noise is in units of half the action range.
    """

    tunable: ClassVar[tuple[str, ...]] = ("gamma", "tau", "exploration_noise")

    policy_delay: Size = 2
    exploration_noise: NonNegative = setting(0.2, "Gaussian noise on the actions in training.")
    target_noise: NonNegative | None = setting(0.2, "Gaussian noise on the next action.")
    target_noise_clip: NonNegative = setting(0.5, "The bound of that noise.", needs="target_noise")

    def learn(self, key: Array, state: ActorCriticState, batch: Transition) -> tuple[Any, Metrics]:
        practice = self._practice(key, state, batch)

        later = practice.next_actions(*self._smoothing)
        next_value = practice.next_q(later.action).min(axis=-1)
        target = practice.adjusted(td_target(practice.reward, practice.discount, next_value))

        def critic_loss(q: Array) -> tuple[Array, Metrics]:
            error = target[..., None] - q
            return practice.batch.mean((error**2).sum(axis=(1, 2))), td_metrics(q, error)

        def actor_loss(q: Array, sample: Sample, agent: Array) -> Array:
            return -q[:, 0] + self.logit_penalty * sample.penalty

        def actor_step(state: ActorCriticState) -> tuple[ActorCriticState, Metrics]:
            team, metrics = practice.fit_actors(state.team, actor_loss)
            return state.replace(team=team), of_actors(metrics)

        team, metrics = practice.fit_critics(critic_loss)
        state, delayed = self._delayed(state.replace(team=team), actor_step)
        return state, metrics | delayed

    @property
    def _noise(self) -> Any:
        return self.exploration_noise

    @property
    def _smoothing(self) -> tuple[Any, ...]:
        return () if self.target_noise is None else (self.target_noise, self.target_noise_clip)


class DDPG(TD3):
    """Deep deterministic policy gradient (Lillicrap et al., 2016)."""

    twin: bool = False
    policy_delay: Size = 1
    target_noise: NonNegative | None = None
