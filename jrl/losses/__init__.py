"""Targets, returns and losses: arrays in, arrays out. Nothing here knows a network."""

from jrl.losses.returns import n_step_transition
from jrl.losses.td import greedy_value, pick, regression_loss, td_target

__all__ = ["greedy_value", "n_step_transition", "pick", "regression_loss", "td_target"]
