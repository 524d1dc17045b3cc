"""An env whose params are drawn anew for each episode."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.inputs import as_float, strong_types, unknown_name
from jrl.envs import Env, Step
from jrl.envs.env import Info, is_on_host
from jrl.envs.params import param_names
from jrl.spaces import Spec
from jrl.wrappers.base import Wrapper, WrapperState, as_function, select


def randomize(
    env: Any, function: Callable[[Array, Any], Any] | None = None, /, **ranges: Any
) -> Env:
    """Draw some of the env's params for each episode. The spaces stay those of its own params.

    Args:
        env: Anything that `jrl.make` accepts.
        function: `function(key, params) -> params`, for any other way to draw.
        **ranges: `(low, high)` for each param to draw uniformly. For a whole-number param, both
            ends are included. A Gymnasium env's params are the numbers among its attributes.
    """
    return Randomize(function=function, ranges=ranges)(env)


def _as_ranges(value: Mapping[str, Any], field: str) -> dict[str, tuple[float, float]]:
    def ends(name: str) -> tuple[float, float]:
        if np.shape(value[name]) != (2,):
            raise ValueError(f"The range of {name} must be (low, high), not {value[name]!r}.")
        low, high = (as_float(end, name) for end in value[name])
        if not -np.inf < low <= high < np.inf:
            raise ValueError(f"The range of {name} must be finite and rise, not {value[name]!r}.")
        return low, high

    return {name: ends(name) for name in sorted(value)}


class Randomize(Wrapper):
    function: Annotated[Any, as_function] | None
    ranges: Annotated[Any, _as_ranges]

    def validate(self) -> None:
        if (self.function is None) == (not self.ranges):
            raise ValueError("randomize takes either ranges, as gravity=(1.6, 9.8), or a function.")

    def spec(self, env: Env) -> Spec:
        if is_on_host(env) and self.function is not None:
            raise ValueError(f"{env.name} has no params for a function to draw. Give ranges.")
        known = env.source.numbers if is_on_host(env) else param_names(env.params)
        for name in self.ranges.keys() - known:
            raise unknown_name(name, known, f"{env.name} param")
        return env.spec

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        if is_on_host(env):  # Its pool draws.
            return env.reset(key)
        draw_key, key = jax.random.split(key)
        drawn = self._draw(draw_key, env.params)
        obs, state = self._under(env, drawn).reset(key)
        return obs, WrapperState(state, drawn)

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        if is_on_host(env):
            return env.step_with_info(key, state, action)
        key, reset_key = jax.random.split(key)
        step, info = self._under(env, state.memory).step_with_info(key, state.env_state, action)
        # The env's own reset used the params of the episode that ended.
        going_on = step.obs, WrapperState(step.state, state.memory)
        obs, state = select(step.done, self.reset(env, reset_key), going_on)
        return step._replace(obs=obs, state=state), info

    def _draw(self, key: Array, params: Any) -> Any:
        if self.function is not None:
            return jax.tree.map(jnp.asarray, strong_types(self.function(key, params)))
        drawn = {}
        for index, (name, (low, high)) in enumerate(self.ranges.items()):
            own, like = jax.random.fold_in(key, index), jnp.asarray(getattr(params, name))
            # Some defaults are ints only by spelling, so a range with a fraction is one of floats.
            if jnp.issubdtype(like.dtype, jnp.floating) or low % 1 or high % 1:
                drawn[name] = jax.random.uniform(own, like.shape, float, low, high)
            else:
                whole = jax.random.randint(own, like.shape, int(low), int(high) + 1)
                drawn[name] = whole.astype(like.dtype)
        return drawn

    def _under(self, env: Env, drawn: Any) -> Env:
        params = drawn if self.function else dataclasses.replace(env.params, **drawn)
        return dataclasses.replace(env, params=params)
