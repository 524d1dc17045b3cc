"""Targets, returns and losses: arrays in, arrays out. Nothing here knows a network."""

from jrl.losses.distributional import (
    categorical_loss,
    categorical_target,
    histogram_target,
    quantile_loss,
)
from jrl.losses.offline import advantage_weights, anchored_loss, conservative_gap, expectile_loss
from jrl.losses.policy import clipped_surrogate_loss
from jrl.losses.returns import gae, n_step_transition, q_lambda_targets
from jrl.losses.td import greedy_value, pick, regression_loss, td_target
from jrl.losses.turns import gae_by_seat

__all__ = [
    "advantage_weights",
    "anchored_loss",
    "categorical_loss",
    "categorical_target",
    "clipped_surrogate_loss",
    "conservative_gap",
    "expectile_loss",
    "gae",
    "gae_by_seat",
    "greedy_value",
    "histogram_target",
    "n_step_transition",
    "pick",
    "q_lambda_targets",
    "quantile_loss",
    "regression_loss",
    "td_target",
]
