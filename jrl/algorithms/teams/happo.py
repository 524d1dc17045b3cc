"""PPO for one agent after another."""

from functools import partial
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.teams.mappo import MAPPO, joined
from jrl.distributions import distribution
from jrl.masks import action_mask
from jrl.networks.memory import split_time
from jrl.settings import fixed
from jrl.transition import Transition
from jrl.updates.learner import Metrics
from jrl.updates.sequential_ppo import Turns, in_epochs


class HAPPO(MAPPO):
    """Heterogeneous-agent PPO: one critic, and actors that take turns (Kuba et al., 2022).

    An agent takes all its epochs before the next begins, so one `update` is on a whole rollout.
    """

    _sums_rewards: ClassVar[bool] = True

    critic: Literal["per_agent", "shared"] = "shared"
    share_parameters: bool = False
    target_kl = fixed(None)

    def learn(self, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
        critic_key, order_key, actor_key = jax.random.split(key, 3)
        actors, size = self._actors(state.spec), min(super().samples, len(batch.done))
        keys = critic_key, jax.random.fold_in(critic_key, self.n_epochs)
        state, critic_metrics = in_epochs(
            keys, self._fit_critics, state, batch, self.n_epochs, size
        )

        def log_prob(group: str, params: Any, own: Transition) -> Array:
            lesson = self.lesson(actor_key, state, actors.groups[group].member, own)
            outputs = split_time(lesson.apply(params, lesson.batch.obs), own.done.shape)
            policy = distribution(actors.specs[group].action, outputs, action_mask(own.obs))
            return policy.log_prob(own.action)

        step = partial(self._fit_actor, state, False)  # A turn normalises its whole rollout.
        turns = Turns(step, log_prob, self.n_epochs, size, self.normalize_advantage)
        order = jax.random.permutation(order_key, sum(actors.sizes.values()))
        moved, metrics = turns.take(actor_key, state.actors, self._acted(state, batch), order)
        return state.replace(actors=moved), joined(jax.tree.map(jnp.mean, metrics), critic_metrics)

    def _teach_addons(self, state: Any, batch: Transition, key: Array) -> tuple[Any, Metrics]:
        if not self.addons:
            return state, {}
        keys, size = jax.random.split(key, 5)[3:], min(super().samples, len(batch.done))
        return in_epochs(keys, super()._teach_addons, state, batch, self.n_epochs, size)

    @property
    def samples(self) -> int:
        return self.num_envs * self.n_steps // (self.sequence_length if self.recurrent else 1)

    @property
    def passes(self) -> int:
        return 1
