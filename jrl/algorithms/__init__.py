"""Algorithms: frozen dataclasses that join networks and updates."""

from jrl.algorithms.base import Algorithm, Decision, State
from jrl.algorithms.dqn import DQN
from jrl.algorithms.off_policy import OffPolicy

ALGORITHMS: dict[str, type[Algorithm]] = {"dqn": DQN}

__all__ = ["DQN", "Algorithm", "Decision", "OffPolicy", "State"]
