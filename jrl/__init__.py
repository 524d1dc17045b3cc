"""Functional reinforcement learning in JAX."""

from jrl import envs, losses, masks, networks, replay, schedules, spaces, tree, updates
from jrl.algorithms import DQN
from jrl.envs import Env, make
from jrl.experiments import Results, sweep
from jrl.spaces import Spec
from jrl.training import Run, evaluate, train
from jrl.transition import Transition

__all__ = [
    "DQN",
    "Env",
    "Results",
    "Run",
    "Spec",
    "Transition",
    "envs",
    "evaluate",
    "losses",
    "make",
    "masks",
    "networks",
    "replay",
    "schedules",
    "spaces",
    "sweep",
    "train",
    "tree",
    "updates",
]
