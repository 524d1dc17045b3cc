"""Algorithms: frozen dataclasses that join networks and updates."""

from typing import Any

from jrl.algorithms.base.algorithm import Algorithm, OffPolicy, OnPolicy
from jrl.algorithms.base.state import Decision, Lesson, State
from jrl.algorithms.ddpg import DDPG, SAC, TD3
from jrl.algorithms.dqn import DQN, Rainbow
from jrl.algorithms.maddpg import HADDPG, HASAC, HATD3, MADDPG, MATD3
from jrl.algorithms.ppo import PPO
from jrl.algorithms.pqn import PQN

ALGORITHMS: dict[str, type[Algorithm[Any]]] = {
    cls.__name__.lower(): cls
    for cls in (DQN, Rainbow, PQN, PPO, DDPG, TD3, SAC, MADDPG, MATD3, HADDPG, HATD3, HASAC)
}

__all__ = ["Algorithm", "Decision", "Lesson", "OffPolicy", "OnPolicy", "State"]
