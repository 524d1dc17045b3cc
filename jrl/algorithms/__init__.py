"""Algorithms: frozen dataclasses that join networks and updates."""

from typing import Any

from jrl.algorithms.a2c import A2C
from jrl.algorithms.agent import Agent
from jrl.algorithms.base.addon import Addon, Context
from jrl.algorithms.base.algorithm import Algorithm
from jrl.algorithms.base.off_policy import OffPolicy
from jrl.algorithms.base.offline import Offline
from jrl.algorithms.base.on_policy import OnPolicy
from jrl.algorithms.base.state import Appraisal, Decision, Lesson, QState, State
from jrl.algorithms.crossq import CrossQ
from jrl.algorithms.dqn import DQN, QRDQN, Rainbow
from jrl.algorithms.games.alphazero import AlphaZero
from jrl.algorithms.games.mmd import MMD
from jrl.algorithms.offline.bc import BC
from jrl.algorithms.offline.cql import CQL
from jrl.algorithms.offline.implicit_q import ImplicitQ
from jrl.algorithms.offline.td3bc import TD3BC
from jrl.algorithms.parts.normalizers import Moments
from jrl.algorithms.ppo import PPO
from jrl.algorithms.pqn import PQN
from jrl.algorithms.sac import SAC
from jrl.algorithms.td3 import DDPG, TD3
from jrl.algorithms.teams.happo import HAPPO
from jrl.algorithms.teams.maddpg import HADDPG, HASAC, HATD3, MADDPG, MATD3
from jrl.algorithms.teams.mappo import IPPO, MAPPO
from jrl.algorithms.teams.pqnvdn import PQNVDN
from jrl.algorithms.teams.qmix import IQL, QMIX, VDN
from jrl.algorithms.tqc import TQC

ALGORITHMS: dict[str, type[Algorithm[Any]]] = {
    cls.__name__.lower(): cls
    for family in (
        (Agent, DQN, Rainbow, QRDQN, PQN, PPO, A2C, DDPG, TD3, SAC, CrossQ, TQC),
        (MADDPG, MATD3, HADDPG, HATD3, HASAC),
        (IPPO, MAPPO, HAPPO),
        (IQL, VDN, QMIX, PQNVDN),
        (BC, TD3BC, ImplicitQ, CQL),
        (AlphaZero, MMD),
    )
    for cls in family
}

__all__ = [
    "Addon",
    "Algorithm",
    "Appraisal",
    "Context",
    "Decision",
    "Lesson",
    "Moments",
    "OffPolicy",
    "Offline",
    "OnPolicy",
    "QState",
    "State",
]
