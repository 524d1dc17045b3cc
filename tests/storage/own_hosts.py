"""A user's Python envs, as they were when tests/data/release-0.2 was written. Never edit them."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Walk(gymnasium.Env):
    """Five steps, each of which pays for naming the side on which a place lies."""

    observation_space = spaces.Box(0, 200, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._place(), {}

    def step(self, action):
        reward, self.time = float(action == (self.place[0] > 100)), self.time + 1
        return self._place(), reward, self.time == 5, False, {}

    def _place(self):
        self.place = np.float32([self.np_random.choice([99, 101])])
        return self.place


def normalized_walk():
    return gymnasium.wrappers.NormalizeReward(gymnasium.wrappers.NormalizeObservation(Walk()))


class Pair(ParallelEnv):
    """Two steps, in which each of two agents is paid its action."""

    metadata = {"name": "pair"}  # noqa: RUF012
    possible_agents = ("agent_0", "agent_1")

    def observation_space(self, agent):
        return spaces.Box(0, 2, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self._obs(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.time += 1
        over = dict.fromkeys(self.agents, self.time == 2)
        self.agents = [agent for agent in self.agents if not over[agent]]
        return self._obs(), dict(actions), over, dict.fromkeys(over, False), {x: {} for x in over}

    def _obs(self):
        return {agent: np.float32([self.time]) for agent in self.possible_agents}
