"""SAC with critics that learn quantiles of the return."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.practice import Practice
from jrl.algorithms.sac import SAC
from jrl.losses import td_target
from jrl.networks.heads import CriticNetwork
from jrl.settings import Count, Plural, Size, fixed, setting
from jrl.updates import Sample, Team
from jrl.updates.critic import regress_quantiles, truncated
from jrl.updates.learner import Metrics


class TQC(SAC):
    """Truncated quantile critics (Kuznetsov et al., 2020).

    Targets leave out the highest of all critics' quantiles, which offsets overestimation. The actor
    and `q_values` take the mean of all quantiles.
    """

    twin = fixed(True)
    n_critics: Size = setting(2, "The number of critics.")
    n_quantiles: Plural = setting(25, "The quantiles that each critic gives.")
    top_quantiles_to_drop: Count = setting(2, "What the pooled target loses, for each critic.")

    def _fit_critics(self, practice: Practice, later: Sample, bonus: Array) -> tuple[Team, Metrics]:
        kept = truncated(practice.next_q(later.action)[:, 0], self.top_quantiles_to_drop)
        reward, discount, _ = jnp.broadcast_arrays(practice.reward, practice.discount, kept)
        target = practice.adjusted(td_target(reward, discount, kept + bonus))
        return practice.fit_critics(lambda z: regress_quantiles(practice.batch, z[:, 0], target))

    def _value(self, outputs: Array) -> Array:
        return outputs.mean(axis=(-2, -1))

    def validate(self) -> None:
        super().validate()
        if self.top_quantiles_to_drop >= self.n_quantiles:
            raise ValueError(
                f"top_quantiles_to_drop must be below n_quantiles, but they are "
                f"{self.top_quantiles_to_drop} and {self.n_quantiles}."
            )

    @property
    def _copies(self) -> int:
        return self.n_critics

    def _critic(self, spaces: Any) -> CriticNetwork:
        return super()._critic(spaces).clone(quantiles=self.n_quantiles)
