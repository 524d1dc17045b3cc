"""Functional reinforcement learning in JAX."""

from jrl import (
    algorithms,
    distributions,
    envs,
    experiments,
    losses,
    masks,
    networks,
    replay,
    schedules,
    settings,
    spaces,
    tree,
    updates,
)
from jrl.algorithms import (
    DDPG,
    DQN,
    HADDPG,
    HASAC,
    HATD3,
    MADDPG,
    MATD3,
    PPO,
    PQN,
    SAC,
    TD3,
    Rainbow,
)
from jrl.algorithms.presets import preset
from jrl.envs import Env, make
from jrl.experiments import Results, load_results, render, sweep
from jrl.spaces import Spec
from jrl.storage import export, load, save
from jrl.training import Run, cross_play, evaluate, resume, train
from jrl.transition import Transition

__all__ = [
    "DDPG",
    "DQN",
    "HADDPG",
    "HASAC",
    "HATD3",
    "MADDPG",
    "MATD3",
    "PPO",
    "PQN",
    "SAC",
    "TD3",
    "Env",
    "Rainbow",
    "Results",
    "Run",
    "Spec",
    "Transition",
    "algorithms",
    "cross_play",
    "distributions",
    "envs",
    "evaluate",
    "experiments",
    "export",
    "load",
    "load_results",
    "losses",
    "make",
    "masks",
    "networks",
    "preset",
    "render",
    "replay",
    "resume",
    "save",
    "schedules",
    "settings",
    "spaces",
    "sweep",
    "train",
    "tree",
    "updates",
]
