"""A JaxMARL environment as a team env. JaxMARL itself is never imported."""

import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jrl.core.compile_keys import Static


@struct.dataclass
class State(environment.EnvState):
    inner: Any
    timed_out: Array


class FromJaxMARL(environment.Environment[State, environment.EnvParams]):
    """Agents named alike, such as `adversary_0` and `adversary_1`, form a group.

    JaxMARL has one flag for all ends. An end at or after the env's `max_steps` counts as a
    truncation, and an earlier one as a termination.
    """

    def __init__(self, env: Any, cooperative: bool) -> None:
        self.env, self.cooperative = env, cooperative
        self.members: dict[str, list[str]] = {}
        obs, _ = jax.eval_shape(env.reset, jax.random.key(0))
        kinds: dict[str, Any] = {}
        for agent in env.agents:
            kind = jax.tree.map(jnp.shape, obs[agent]), Static(env.action_space(agent))
            stem = re.sub(r"_?\d+$", "", str(agent)) or "agent"
            group = stem if kinds.setdefault(stem, kind) == kind else str(agent)
            self.members.setdefault(group, []).append(agent)
        self.groups = {group: len(agents) for group, agents in self.members.items()}
        self.time_limit = int(getattr(env, "max_steps", np.iinfo(np.int32).max - 1))

    @property
    def name(self) -> str:
        return f"jaxmarl/{type(self.env).__name__}"

    @property
    def default_params(self) -> environment.EnvParams:
        # JaxMARL's particle envs end one step after their `max_steps`.
        return environment.EnvParams(max_steps_in_episode=self.time_limit + 1)

    def reset_env(self, key: Array, params: Any) -> tuple[Any, State]:
        obs, inner = self.env.reset(key)
        return self._observe(obs, inner), State(time=0, inner=inner, timed_out=jnp.array(False))

    def step_env(self, key: Array, state: State, action: dict[str, Array], params: Any) -> Any:
        actions = {
            agent: action[group][index]
            for group, agents in self.members.items()
            for index, agent in enumerate(agents)
        }
        obs, inner, reward, done, _ = self.env.step_env(key, state.inner, actions)
        timed_out = done["__all__"] & (state.time + 1 >= self.time_limit)
        state = State(time=state.time + 1, inner=inner, timed_out=timed_out)
        return (
            self._observe(obs, inner),
            state,
            self._stack(reward),
            done["__all__"] & ~timed_out,
            {},
        )

    def is_truncated(self, state: State, params: Any) -> Array:
        return state.timed_out | super().is_truncated(state, params)

    def action_space(self, params: Any) -> Any:
        return spaces.Dict(
            {g: self.env.action_space(names[0]) for g, names in self.members.items()}
        )

    def observation_space(self, params: Any) -> Any:
        # From the real observations, since the spaces that JaxMARL declares often differ.
        def space(node: Any, skip: int) -> Any:
            if isinstance(node, dict):
                return spaces.Dict({key: space(value, skip) for key, value in node.items()})
            return spaces.Box(-np.inf, np.inf, node.shape[skip:])

        obs, _ = jax.eval_shape(self.reset, jax.eval_shape(jax.random.key, 0), params)
        return spaces.Dict({key: space(node, int(key == "agents")) for key, node in obs.items()})

    def _observe(self, obs: dict[str, Any], inner: Any) -> Any:
        masks = self._masks(inner)
        views = {
            agent: obs[agent]
            if masks is None
            else {"observation": obs[agent], "action_mask": masks[agent]}
            for agent in self.env.agents
        }
        world = {"state": obs["world_state"]} if "world_state" in obs else {}
        return {"agents": self._stack(views), **world}

    def _masks(self, inner: Any) -> Any:
        if not all(hasattr(self.env.action_space(agent), "n") for agent in self.env.agents):
            return None
        try:
            return getattr(self.env, "get_legal_moves", self.env.get_avail_actions)(inner)
        except NotImplementedError:
            return None

    def _stack(self, by_agent: dict[str, Any]) -> dict[str, Any]:
        return {
            group: jax.tree.map(lambda *x: jnp.stack(x), *(by_agent[agent] for agent in agents))
            for group, agents in self.members.items()
        }
