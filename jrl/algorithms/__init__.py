"""Algorithms: frozen dataclasses that join networks and updates."""

from typing import Any

from jrl.algorithms.base import Algorithm, Decision, State
from jrl.algorithms.ddpg import DDPG, SAC, TD3
from jrl.algorithms.dqn import DQN
from jrl.algorithms.maddpg import HADDPG, HASAC, HATD3, MADDPG, MATD3
from jrl.algorithms.off_policy import OffPolicy

ALGORITHMS: dict[str, type[Algorithm[Any]]] = {
    cls.__name__.lower(): cls for cls in (DQN, DDPG, TD3, SAC, MADDPG, MATD3, HADDPG, HATD3, HASAC)
}

__all__ = ["Algorithm", "Decision", "OffPolicy", "State"]
