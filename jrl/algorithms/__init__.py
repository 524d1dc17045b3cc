"""Algorithms: frozen dataclasses that join networks and updates."""

from typing import Any

from jrl.algorithms.base.algorithm import Algorithm, OffPolicy, OnPolicy
from jrl.algorithms.base.state import Decision, Lesson, State
from jrl.algorithms.crossq import CrossQ
from jrl.algorithms.ddpg import DDPG, SAC, TD3
from jrl.algorithms.dqn import DQN, Rainbow
from jrl.algorithms.ippo import IPPO
from jrl.algorithms.maddpg import HADDPG, HASAC, HATD3, MADDPG, MATD3
from jrl.algorithms.mappo import HAPPO, MAPPO
from jrl.algorithms.ppo import PPO
from jrl.algorithms.pqn import PQN
from jrl.algorithms.pqnvdn import PQNVDN
from jrl.algorithms.qmix import IQL, QMIX, VDN
from jrl.algorithms.tqc import TQC

ALGORITHMS: dict[str, type[Algorithm[Any]]] = {
    cls.__name__.lower(): cls
    for family in (
        (DQN, Rainbow, PQN, PPO, DDPG, TD3, SAC, CrossQ, TQC),
        (MADDPG, MATD3, HADDPG, HATD3, HASAC),
        (IPPO, MAPPO, HAPPO),
        (IQL, VDN, QMIX, PQNVDN),
    )
    for cls in family
}

__all__ = ["Algorithm", "Decision", "Lesson", "OffPolicy", "OnPolicy", "State"]
