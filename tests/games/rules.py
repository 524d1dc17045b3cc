"""Small games, each aimed at one way to be wrong."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

import jrl
from tests.helpers import TINY


class Nim(jrl.games.Game):
    """Take one or two of the stones, and win with the last. Leave a multiple of 3."""

    perfect_information = True

    def __init__(self, stones=5):
        self.stones = stones

    def begin(self, key):
        return self.stones, 0

    def move(self, key, position, action):
        stones, seat = position[0] - 1 - action, position[1]
        return (
            (stones, 1 - seat),
            (stones == 0) * jnp.where(jnp.arange(2) == seat, 1, -1),
            stones == 0,
        )

    def turn(self, position):
        return position[1]

    def observe(self, position):
        return jnp.arange(self.stones + 1) == position[0]

    def legal(self, position):
        return jnp.arange(2) < position[0]


class Twice(jrl.games.Game):
    """Seat 0 moves three times running, and wins 0.5 with 1, 0, 1. Seat 1's move then ends it."""

    perfect_information = True

    def begin(self, key):
        return 0, True

    def move(self, key, position, action):
        time, is_right = position
        is_right &= (time == 3) | (action == (time + 1) % 2)
        return (time + 1, is_right), (time == 3) * (is_right - 0.5) * jnp.array([1, -1]), time == 3

    def turn(self, position):
        return position[0] // 3

    def observe(self, position):
        return jnp.append(jnp.arange(4) == position[0], position[1])

    def legal(self, position):
        return jnp.ones(2, bool)


class Hands(jrl.games.Game):
    """Rock, paper and scissors. The second does not see the first's choice."""

    def begin(self, key):
        return -1

    def move(self, key, position, action):
        won = jnp.array([0, 1, -1])[(position - action) % 3] * (position >= 0)
        return action, jnp.array([won, -won]), position >= 0

    def turn(self, position):
        return 1 * (position >= 0)

    def observe(self, position):
        return jnp.ones(1)

    def legal(self, position):
        return jnp.ones(3, bool)


class PythonNim(AECEnv):
    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = ["a", "b"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Dict(
            {"observation": spaces.MultiBinary(6), "action_mask": spaces.MultiBinary(2)}
        )

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.stones = ["a", "b"], "a", 5
        self.rewards, self.infos = dict.fromkeys("ab", 0), {"a": {}, "b": {}}
        self.terminations, self.truncations = dict.fromkeys("ab", False), dict.fromkeys("ab", False)

    def observe(self, agent):
        return {
            "observation": np.arange(6) == self.stones,
            "action_mask": np.arange(2) < self.stones,
        }

    def step(self, action):
        assert action < self.stones
        self.stones, mover = self.stones - 1 - action, self.agent_selection
        self.rewards = {x: (self.stones == 0) * (1 if x == mover else -1) for x in "ab"}
        self.terminations = dict.fromkeys("ab", self.stones == 0)
        self.agent_selection = "ba"[mover == "b"]


def perfect(key, obs):
    return 1 * (obs["observation"].argmax() % 3 == 2)


def takes_one(key, obs):
    return 0


def small_zero(**changes):
    sizes = {"num_envs": 8, "n_steps": 4, "batch_size": 32, "buffer_size": 256, "simulations": 8}
    return jrl.AlphaZero(encoder=TINY, learning_rate=1e-2, **sizes).replace(**changes)


def small_mmd(**changes):
    return jrl.MMD(encoder=TINY, num_envs=32, n_steps=16, batch_size=256).replace(**changes)


def untrained(algo, game):
    """A run with fresh weights, which compiles no training."""
    env, key = jrl.training.task.make_task([algo], game), jax.random.key(0)
    return jrl.Run(algo, env, key, algo.init(key, env.spec, 1), {}, None, None, 0)
