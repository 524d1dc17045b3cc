"""Numbers from an env's `info`, gathered over each episode."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import match_name, unknown_name
from jrl.envs import Env, Step, make
from jrl.envs.env import TRACKED, Info, rewrapped, wrappers_of
from jrl.spaces import Spec, zeros
from jrl.wrappers.base import Wrapper, WrapperState, is_built_in, select

_WAYS = "last", "sum", "mean", "max"


def track(env: Any, /, **keys: str) -> Env:
    """Bring keys of the env's `info` into the history, as `train_KEY` and `eval_KEY`.

    Each key says how an episode's steps become one number: `"last"`, `"sum"`, `"mean"` or `"max"`.
    The history then has the mean over episodes.
    """
    env = make(env)
    wrappers = wrappers_of(env)
    # Beneath jrl's wrappers, which pass `info` on, so that it sees the steps that they repeat.
    own = [place for place, each in enumerate(wrappers, 1) if not is_built_in(each)]
    place = max(own, default=0)
    return rewrapped(env, (*wrappers[:place], Track(keys=keys), *wrappers[place:]))


def _as_ways(value: Mapping[str, Any], field: str) -> dict[str, str]:
    if not value:
        raise ValueError('track takes keys of info, as in track(env, success="last").')
    for name in (name for name in value if name == "length" or name.partition("_")[0] == "return"):
        raise ValueError(f"The history has its own eval_{name}. Give that key another name.")
    return {name: match_name(value[name], _WAYS, f"way to track {name}") for name in sorted(value)}


class Track(Wrapper):
    _keeps_frames: ClassVar[bool] = True

    keys: Annotated[Any, _as_ways]

    def spec(self, env: Env) -> Spec:
        info = _info_shapes(env)
        for name in self.keys:
            if name not in info:
                raise unknown_name(name, info, f"key of {env.name}'s info")
            if getattr(info[name], "size", None) != 1:
                shape = jax.tree.map(jnp.shape, info[name])
                raise ValueError(f"info[{name!r}] must be one number, but has shape {shape}.")
        return env.spec

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        obs, state = env.reset(key)
        return obs, WrapperState(state, self._blank())

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        step, info = env.step_with_info(key, state.env_state, action)
        steps, before = state.memory[0] + 1, state.memory[1]
        so_far = {}
        for name, way in self.keys.items():
            old, new = before[name], jnp.asarray(info[name], jnp.float32).reshape(())
            later = {
                "sum": old + new,
                "mean": old + (new - old) / steps,
                "max": jnp.maximum(old, new),
            }
            so_far[name] = jnp.where(steps == 1, new, later.get(way, new))
        memory = select(step.done, self._blank(), (steps, so_far))
        step = step._replace(state=WrapperState(step.state, memory))
        return step, info | {TRACKED: info.get(TRACKED, {}) | so_far}

    def _missing_info(self, env: Env) -> set[str]:
        return self.keys.keys() - _info_shapes(env).keys()

    def _blank(self) -> tuple[Array, dict[str, Array]]:
        return jnp.int32(0), dict.fromkeys(self.keys, jnp.float32(0))


def _info_shapes(env: Env) -> Info:
    def first_info(key: Array) -> Info:
        return env.step_with_info(key, env.reset(key)[1], zeros(env.spec.action))[1]

    return jax.eval_shape(first_info, jax.eval_shape(jax.random.key, 0))
