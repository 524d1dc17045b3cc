"""MuJoCo Playground's control suite."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax import Array
from mujoco_playground import dm_control_suite

from jrl.core.inputs import match_name
from jrl.envs.adapters.adapted import Adapted, Adapter, Limit
from jrl.envs.env import TRACKED
from jrl.envs.params import convert_like


class FromPlayground(Adapter):
    """It tracks the sum over an episode of each of the env's metrics, with `_` in place of `/`."""

    @property
    def default_params(self) -> Limit:
        return Limit(self.env.unwrapped._config.episode_length)

    def reset_env(self, key: Array, params: Limit) -> tuple[Any, Adapted]:
        inner = self.env.reset(key)
        return inner.obs, Adapted.first(inner, jax.tree.map(jnp.zeros_like, _metrics(inner)))

    def step_env(self, key: Array, state: Adapted, action: Array, params: Limit) -> Any:
        # The envs write into the dicts of the state that they are given.
        inner = self.env.step(jax.tree.map(lambda x: x, state.inner), action)
        time, sums = state.time + 1, jax.tree.map(jnp.add, state.sums, _metrics(inner))
        state = Adapted(inner, time, time >= params.max_steps_in_episode, sums)
        return inner.obs, state, inner.reward, inner.done != 0, _metrics(inner) | {TRACKED: sums}

    def action_space(self, params: Limit) -> Any:
        return spaces.Box(-1.0, 1.0, (self.env.action_size,))

    def draw(self, state: Adapted, params: Limit) -> np.ndarray:
        return self.env.render([state.inner])[0]


def names() -> list[str]:
    return list(dm_control_suite.ALL_ENVS)


def construct(name: str, changes: dict[str, Any]) -> tuple[FromPlayground, dict[str, Any]]:
    """Return the source, and the keywords that it took."""
    name = match_name(name, names(), "Playground environment")
    config = dm_control_suite.get_default_config(name)
    known = {key: config[key] for key in ("ctrl_dt", "sim_dt")}
    taken = {k: convert_like(known[k], x, k) for k, x in changes.items() if k in known}
    source = FromPlayground(_load(name, **taken), f"playground/{name}")
    source.keywords = known | taken
    return source, taken


def from_object(env: Any) -> FromPlayground:
    """Return the source for a user's env, without the wrappers that batch it and reset it."""
    if env is not env.unwrapped and type(env).__module__.startswith("mujoco_playground."):
        env = env.unwrapped
    return FromPlayground(env, f"playground/{type(env.unwrapped).__name__}")


@functools.cache
def _load(name: str, **changes: Any) -> Any:
    return dm_control_suite.load(name, config_overrides={"impl": "jax", **changes})


def _metrics(state: Any) -> dict[str, Array]:
    scalars = {name: x for name, x in state.metrics.items() if not jnp.ndim(x)}
    return {name.replace("/", "_"): jnp.float32(x) for name, x in scalars.items()}
