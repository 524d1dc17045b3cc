"""A user's envs that release 0.2 read otherwise, as when tests/data/misread-0.2 was written.

Never edit them.
"""

import gymnasium
import jax
import numpy as np
from gymnax.environments import spaces

from tests.storage.own_code import Flags
from tests.storage.own_hosts import Walk


class Dice(gymnasium.Env):
    """It draws from its own space, and pays its action."""

    def __init__(self):
        self.observation_space = gymnasium.spaces.Box(0, 1, (2,))
        self.action_space = gymnasium.spaces.Box(-2, 2, (1,))

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), float(action[0]), self.time == 4, False, {}


def clipped_dice():
    return gymnasium.wrappers.ClipAction(Dice())


def scaled_walk():
    return gymnasium.wrappers.NormalizeReward(Walk())


class Board(Flags):
    """Its pictures do not show at which end their channels are."""

    def observation_space(self, params):
        return spaces.Box(0, 1, (4, 6, 7))

    def reset_env(self, key, params):
        return jax.random.uniform(key, (4, 6, 7), np.float32), super().reset_env(key, params)[1]

    def step_env(self, key, state, action, params):
        rest = super().step_env(key, state, action, params)[1:]
        return jax.random.uniform(key, (4, 6, 7), np.float32), *rest
