"""Gymnasium and PettingZoo envs with known answers. This imports no JAX, as workers load it."""

import os
import random
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Counter(gymnasium.Env):
    """It shows the step and the episode's random number in one array, which it overwrites.

    Action 1 pays 1. Action 0 ends the episode at the second step, and the limit is the third.
    """

    observation_space = spaces.Box(0, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(2)
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, log=None, trap=None, render_mode=None):
        self.array, self.log, self.trap, self.steps = np.zeros(2), log, trap, 0
        self.render_mode, self.pay = render_mode, 1.0
        self._note("made")

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.array[:] = 0, self.np_random.random()
        return self.array, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        if self.trap and self.steps > 50 and Path(self.trap).exists():
            if Path(self.trap).read_text() == "die":
                os._exit(7)
            raise ZeroDivisionError("the env's own fault")
        self.array[0] += 1
        time = self.array[0]
        terminated, truncated = time == 2 and action == 0, time == 3
        info = {"pressed": action} | ({"is_success": True} if truncated else {})
        return self.array, self.pay * action, bool(terminated), bool(truncated), info

    def render(self):
        return np.full((4, 4, 3), self.array[0], np.uint8)

    def close(self):
        self._note("closed")

    def _note(self, event):
        if self.log:
            with open(self.log, "a") as file:
                print(event, os.getpid(), file=file)


class Parts(gymnasium.Env):
    """One step with a side, and Dict and Tuple spaces. The mask in `info` forbids the best pay."""

    observation_space = spaces.Dict(
        {"z": spaces.Discrete(2, start=3), "a": spaces.Tuple([spaces.Box(-1, 1, (1,))])}
    )
    action_space = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 4, (1,), np.float64)])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        return self._obs(), {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = [self.side == 0, self.side == 1, 100][action[0]] - (action[1][0] - 3) ** 2 / 4
        return self._obs(), reward, True, False, {}

    def _obs(self):
        return {"z": 3 + self.side, "a": (np.zeros(1, np.float32),)}


class Leaving(ParallelEnv):
    """Each is paid its action. `scout_1` leaves after the first of three steps."""

    metadata = {"name": "leaving"}  # noqa: RUF012
    possible_agents = ("scout_0", "scout_1", "base")
    state_space = spaces.Box(0, 3, (1,))

    def observation_space(self, agent):
        return spaces.Box(0, 3, (1 + (agent == "base"),))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self._obs(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time, present = self.time + 1, self.agents
        terminated = {agent: agent == "scout_1" for agent in present}
        truncated = dict.fromkeys(present, self.time == 3)
        self.agents = [x for x in present if not (terminated[x] or truncated[x])]
        infos = {agent: {"paid": actions[agent]} for agent in present}
        return self._obs(present), dict(actions), terminated, truncated, infos

    def state(self):
        return np.float32([self.time])

    def _obs(self, agents):
        return {x: np.full(self.observation_space(x).shape, self.time, np.float32) for x in agents}


class Stuck(Counter):
    """At its 60th step it notes that, and never returns. It has a process of its own."""

    def __init__(self, log):
        super().__init__(log)
        self.helper = subprocess.Popen(["sleep", "600"])

    def step(self, action):
        if self.steps == 60:
            self._note("stuck")
            time.sleep(600)
        return super().step(action)

    def close(self):
        self.helper.kill()
        self.helper.wait()


class Drawn(gymnasium.Env):
    """Its pictures and pay come from the global generators. Every other step reports `odd`."""

    observation_space = spaces.Box(0, 255, (84, 84, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        return self._picture(), {}

    def step(self, action):
        self.time += 1
        info = {"odd": 1} if self.time % 2 else {}
        return self._picture(), action + random.random(), self.time == 3, False, info

    def _picture(self):
        return np.random.randint(256, size=(84, 84, 3), dtype=np.uint8)


class Heavy(Counter):
    """It holds 5 MB, which only the garbage collector frees, and reports its process's size."""

    def __init__(self):
        super().__init__()
        self.ballast, self.itself = np.ones(5_000_000, np.uint8), self

    def step(self, action):
        return *super().step(action)[:4], {"megabytes": psutil.Process().memory_info().rss / 1e6}
