"""SAC with critics that learn quantiles of the return."""

from dataclasses import replace
from functools import partial
from typing import Any

from jax import Array

from jrl.algorithms.ddpg import SAC
from jrl.algorithms.parts.critics import Critics
from jrl.algorithms.parts.team_view import TeamView
from jrl.settings import Count, Plural, Size, setting
from jrl.updates import tqc_update


class TQC(SAC):
    """Truncated quantile critics (Kuznetsov et al., 2020).

    Targets leave out the highest of all critics' quantiles, which offsets overestimation. The actor
    and `q_values` take the mean of all quantiles.
    """

    twin: bool = setting(True, "Always on: n_critics sets the number of critics.")
    n_critics: Size = setting(2, "The number of critics.")
    n_quantiles: Plural = setting(25, "The quantiles that each critic gives.")
    top_quantiles_to_drop: Count = setting(2, "What the pooled target loses, for each critic.")

    def validate(self) -> None:
        super().validate()
        if not self.twin:
            raise ValueError("twin does not apply to TQC. For one critic, pass n_critics=1.")
        if self.top_quantiles_to_drop >= self.n_quantiles:
            raise ValueError(
                f"top_quantiles_to_drop must be below n_quantiles, but they are "
                f"{self.top_quantiles_to_drop} and {self.n_quantiles}."
            )

    def _critic_rule(self) -> dict[str, Any]:
        step = partial(tqc_update, drop=self.top_quantiles_to_drop)
        return {"critic_step": step, "actor_value": self._one_value}

    def _one_value(self, outputs: Array) -> Array:
        return outputs.mean(axis=(-2, -1))

    def _critics(self, view: TeamView, key: Array) -> Critics:
        critics = super()._critics(view, key)
        network = critics.network.clone(quantiles=self.n_quantiles)
        return replace(critics, network=network, copies=self.n_critics)
