"""TD3 with a pull toward the logged actions."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.actor_critic import ActorCriticState, of_actors
from jrl.algorithms.base.offline import Offline
from jrl.algorithms.parts.practice import Practice
from jrl.algorithms.parts.team_view import SOLO, TeamView
from jrl.algorithms.td3 import TD3
from jrl.losses import anchored_loss, td_target
from jrl.networks.memory import merge_time
from jrl.settings import NonNegative, fixed, setting
from jrl.transition import Transition, map_steps
from jrl.updates import Sample
from jrl.updates.critic import td_metrics
from jrl.updates.learner import Metrics


class TD3BC(Offline, TD3):
    """TD3 whose actor also clones the data (Fujimoto and Gu, 2021). TD3 can `start_from` it.

    ReBRAC (Tarasov et al., 2023) is this with `critic_bc_weight`, deeper encoders, LayerNorm in
    the critic's, and larger batches.
    """

    tunable: ClassVar[tuple[str, ...]] = ("alpha",)

    alpha: NonNegative = setting(
        2.5, "The weight of the value against cloning. Poor data need more."
    )
    critic_bc_weight: NonNegative | None = setting(
        None, "The next value loses this times the squared distance from the next logged action."
    )
    exploration_noise = fixed(0.2)

    def learn(self, key: Array, state: ActorCriticState, batch: Transition) -> tuple[Any, Metrics]:
        practice = self._practice(key, state, self._without_last(batch))

        later = practice.next_actions(*self._smoothing)
        next_value = practice.next_q(later.action).min(axis=-1)
        if self.critic_bc_weight is not None:
            next_value -= self.critic_bc_weight * _distance(practice, batch, later)
        target = practice.adjusted(td_target(practice.reward, practice.discount, next_value))

        def critic_loss(q: Array) -> tuple[Array, Metrics]:
            error = target[..., None] - q
            return practice.batch.mean((error**2).sum(axis=(1, 2))), td_metrics(q, error)

        def actor_loss(q: Array, sample: Sample, agent: Array) -> Array:
            logged = practice.batch.action[SOLO][:, 0]
            loss = anchored_loss(q[:, 0], sample.action, logged, self.alpha)
            return loss + self.logit_penalty * sample.penalty

        def actor_step(state: ActorCriticState) -> tuple[ActorCriticState, Metrics]:
            team, metrics = practice.fit_actors(state.team, actor_loss)
            return state.replace(team=team), of_actors(metrics)

        team, metrics = practice.fit_critics(critic_loss)
        state, delayed = self._delayed(state.replace(team=team), actor_step)
        return state, metrics | delayed

    @property
    def window(self) -> int:
        """With `critic_bc_weight`, a last step gives the next logged action."""
        return super().window + (self.critic_bc_weight is not None)

    def _without_last(self, batch: Transition) -> Transition:
        if self.critic_bc_weight is None:
            return batch
        if batch.done.ndim < 2:
            raise ValueError(
                "critic_bc_weight needs the next logged action, so a batch must be windows "
                f"[batch, {self.window}] of consecutive steps."
            )
        return map_steps(lambda x: x[:, :-1], batch)


def _distance(practice: Practice, windows: Transition, later: Sample) -> Array:
    """Return `[rows, 1]`, the squared distance to the next logged action, or 0 if there is none."""
    following = merge_time(jax.tree.map(lambda x: x[:, 1:], windows.action))
    logged = TeamView(practice.lesson.state.spec).encode(following)[SOLO]
    squares = (later.action[SOLO] - logged[practice.critics.steps.ends]) ** 2
    return jnp.where(practice.batch.done[:, None], 0, squares.sum(axis=-1))
