"""Tiny environments whose true values are known, each aimed at one way to be wrong."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array


@struct.dataclass
class ProbeState(environment.EnvState):
    side: Array


@struct.dataclass
class ProbeParams(environment.EnvParams):
    max_steps_in_episode: int = 5
    reward: float = 1.0


class Probe(environment.Environment[ProbeState, ProbeParams]):
    """Observations of shape `(1,)`, and two discrete actions or one in `Box(-1, 1)`."""

    def __init__(self, continuous_actions: bool = False) -> None:
        self.continuous_actions = continuous_actions

    @property
    def default_params(self) -> ProbeParams:
        return ProbeParams()

    def reset_env(self, key: Array, params: ProbeParams) -> tuple[Any, ProbeState]:
        state = ProbeState(time=0, side=jax.random.rademacher(key, (), jnp.float32))
        return self.get_obs(state), state

    def step_env(self, key: Array, state: ProbeState, action: Array, params: ProbeParams) -> Any:
        reward, terminated = self.outcome(state, action)
        state = state.replace(time=state.time + 1)
        return self.get_obs(state), state, params.reward * reward, jnp.asarray(terminated), {}

    def outcome(self, state: ProbeState, action: Array) -> tuple[Any, Any]:
        """Return the reward for `action`, and whether it ends the episode."""
        raise NotImplementedError

    def action_space(self, params: ProbeParams) -> Any:
        return spaces.Box(-1.0, 1.0, (1,)) if self.continuous_actions else spaces.Discrete(2)

    def observation_space(self, params: ProbeParams) -> Any:
        return spaces.Box(-jnp.inf, jnp.inf, (1,))


class Endless(Probe):
    """One state that pays 1 until the time limit. Its value is `1 / (1 - gamma)`."""

    def get_obs(self, state: ProbeState, params: Any = None, key: Any = None) -> Any:
        return jnp.ones(1, jnp.float32)

    def outcome(self, state: ProbeState, action: Array) -> tuple[Any, Any]:
        return 1.0, False


class Chain(Probe):
    """Steps 0, 1 and 2, observed as such. Only the last pays, so step t has `gamma ** (2 - t)`."""

    def get_obs(self, state: ProbeState, params: Any = None, key: Any = None) -> Any:
        return jnp.array([state.time], jnp.float32)

    def outcome(self, state: ProbeState, action: Array) -> tuple[Any, Any]:
        return state.time == 2, state.time == 2


class Choice(Probe):
    """One step that shows a side, -1 or 1. The best action earns 1.

    That is action 0 for -1 and action 1 for 1, and the other earns 0. A continuous action earns
    `1 - (action - side / 2) ** 2`.
    """

    def get_obs(self, state: ProbeState, params: Any = None, key: Any = None) -> Any:
        return state.side[None]

    def outcome(self, state: ProbeState, action: Array) -> tuple[Any, Any]:
        if self.continuous_actions:
            return 1 - (action[0] - state.side / 2) ** 2, True
        return action == (state.side > 0), True
