"""Flipping bits until they match a goal (Andrychowicz et al., 2017)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jrl.core.inputs import as_int
from jrl.envs.env import TRACKED

MAX_BITS = 1_024


@struct.dataclass
class State(environment.EnvState):
    bits: Array
    goal: Array


class BitFlip(environment.Environment[State, environment.EnvParams]):
    """An action flips one bit. Each of at most `bits` steps costs 1 if it misses the goal."""

    name = "bit_flip"

    def __init__(self, bits: int = 30) -> None:
        self.bits = as_int(bits, "bits", minimum=1, limit=MAX_BITS)

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=self.bits)

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return (achieved_goal == desired_goal).all(axis=-1)

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return self.compute_terminated(achieved_goal, desired_goal, info) - jnp.float32(1)

    def reset_env(self, key: Array, params: Any) -> tuple[Any, State]:
        bits, goal = jax.random.bernoulli(key, shape=(2, self.bits))
        # A goal that is met from the start could not be met by a flip.
        state = State(time=0, bits=bits, goal=goal ^ (bits == goal).all())
        return self.get_obs(state), state

    def step_env(self, key: Array, state: State, action: Array, params: Any) -> Any:
        bits = state.bits ^ (jnp.arange(self.bits) == action)
        state, done = state.replace(time=state.time + 1, bits=bits), (bits == state.goal).all()
        success = {"success": done.astype(jnp.float32)}
        reward = self.compute_reward(bits, state.goal, {})
        return self.get_obs(state), state, reward, done, success | {TRACKED: success}

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> dict[str, Array]:
        bits, goal = (x.astype(jnp.float32) for x in (state.bits, state.goal))
        return {"observation": bits, "achieved_goal": bits, "desired_goal": goal}

    def action_space(self, params: Any) -> Any:
        return spaces.Discrete(self.bits)

    def observation_space(self, params: Any) -> Any:
        keys = "observation", "achieved_goal", "desired_goal"
        return spaces.Dict(dict.fromkeys(keys, spaces.Box(0, 1, (self.bits,))))

    def draw(self, state: State, params: Any) -> np.ndarray:
        """The bits, above the goal."""
        cells = np.where([state.bits, state.goal], 68, 235).astype(np.uint8)
        return np.kron(cells[..., None], np.ones((16, 16, 3), np.uint8))
