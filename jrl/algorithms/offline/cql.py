"""Conservative Q-learning."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.offline import Offline
from jrl.algorithms.parts.practice import Practice
from jrl.algorithms.parts.team_view import SOLO, TeamView
from jrl.algorithms.sac import SAC
from jrl.distributions.objects import Categorical
from jrl.losses import conservative_gap, td_target
from jrl.masks import action_mask, mask_logits
from jrl.settings import NonNegative, Size, fixed, setting
from jrl.spaces import Discrete
from jrl.updates import Sample, Team
from jrl.updates.critic import td_metrics
from jrl.updates.learner import Metrics


class CQL(Offline, SAC):
    """SAC whose critics underrate what the data lack (Kumar et al., 2020), for any actions.

    Its targets have no entropy bonus. SAC can `start_from` it.
    """

    tunable: ClassVar[tuple[str, ...]] = ("conservative_weight",)

    conservative_weight: NonNegative = setting(
        1.0, "On how far other actions' values exceed the logged one's, in units of reward."
    )
    action_samples: Size = setting(
        4, "Those are this many of the policy's and as many at random, or all if there are no more."
    )
    use_sde, sde_sample_freq, log_std_init = fixed(False, None, None)

    def _fit_critics(self, practice: Practice, later: Sample, bonus: Array) -> tuple[Team, Metrics]:
        next_value = practice.next_q(later.action).min(axis=-1)
        target = practice.adjusted(td_target(practice.reward, practice.discount, next_value))
        rows, (tried, log_density) = practice.batch, self._tried(practice)

        def forward(params: Any) -> tuple[Any, Any]:
            q, state = practice.critics.forward(params)
            others = jax.vmap(lambda x: practice.critics.apply(params, (rows.obs, {SOLO: x})))
            return (q, others(tried)), state

        def loss(values: tuple[Array, Array]) -> tuple[Array, Metrics]:
            q, error = values[0], target[..., None] - values[0]
            gap = conservative_gap(q[:, 0], values[1][:, :, 0], log_density)
            each = (error[:, 0] ** 2 + self.conservative_weight * gap).sum(axis=-1)
            return rows.mean(each), td_metrics(q, error) | {"conservative_gap": gap.mean()}

        return practice.fit_critics(loss, forward)

    def _tried(self, practice: Practice) -> tuple[Array, Array]:
        """Return actions `[tries, rows, 1, width]`, and the log density at which each was drawn."""
        view, rows = TeamView(practice.lesson.state.spec), len(practice.reward)
        space, seen = view.spec.action, view.ungrouped(practice.batch.obs["agents"])
        if isinstance(space, Discrete) and not space.shape and space.n <= 2 * self.action_samples:
            forbidden = mask_logits(jnp.zeros((rows, space.n), jnp.float32), action_mask(seen))
            each = jnp.eye(space.n, dtype=jnp.float32)[:, None, None].repeat(rows, axis=1)
            return each, -jnp.log(space.n) - forbidden.T

        policy = practice.policy()
        # Equal logits, and for a box the density of -1..1.
        uniform = sum(
            -Categorical(x.space, jnp.zeros_like(x.logits), x.mask).entropy()
            if isinstance(x, Categorical)
            else jnp.full((rows, 1), -x.space.width * jnp.log(2.0))
            for x in policy.factors
        )

        def draw(key: Array) -> tuple[Array, Array]:
            own, other = jax.random.split(key)
            sample = policy.sample(own)
            actions = (
                view.ungrouped({SOLO: policy.to_action(sample)}),
                view.spec.random_action(other, seen),
            )
            encoded = jnp.stack([view.encode(x)[SOLO] for x in actions])
            return encoded, jnp.stack([policy.log_prob(sample), uniform])[..., 0]

        drawn = jax.vmap(draw)(
            jax.random.split(jax.random.fold_in(practice.lesson.key, 1), self.action_samples)
        )
        tried, log_density = (x.reshape(-1, *x.shape[2:]) for x in drawn)
        return tried, log_density
