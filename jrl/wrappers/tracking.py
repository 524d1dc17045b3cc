"""Numbers from an env's `info`, gathered over each episode."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.catalog import is_built_in
from jrl.core.inputs import as_float, match_name, unknown_name
from jrl.envs import Env, Step, make
from jrl.envs.env import TRACKED, Info, rewrapped, wrappers_of
from jrl.spaces import Spec, zeros
from jrl.wrappers.base import Wrapper, WrapperState, select

_WAYS = "last", "sum", "mean", "max"


def track(env: Any, /, **keys: str | tuple[str, float]) -> Env:
    """Bring keys of the env's `info` into the history, as `train_KEY` and `eval_KEY`.

    Each key says how an episode's steps become one number: `"last"`, `"sum"`, `"mean"` or `"max"`.
    The history then has the mean over episodes. On a Python env, a pair such as `("last", 0)` also
    gives the value of a step that lacks the key.
    """
    return beneath_stock(env, Track(keys=keys))


def beneath_stock(env: Any, wrapper: Wrapper) -> Env:
    """Put `wrapper` beneath jrl's own, which pass `info` on, to see the steps that they repeat."""
    env = make(env)
    wrappers = wrappers_of(env)
    own = [place for place, each in enumerate(wrappers, 1) if not is_built_in(each)]
    place = max(own, default=0)
    return rewrapped(env, (*wrappers[:place], wrapper, *wrappers[place:]))


def _as_ways(value: Mapping[str, Any], field: str) -> dict[str, Any]:
    if not value:
        raise ValueError('track takes keys of info, as in track(env, success="last").')
    return as_ways(value, _WAYS)


def as_ways(value: Mapping[str, Any], ways: tuple[str, ...]) -> dict[str, Any]:
    """Return one of `ways` for each key, maybe paired with the value of a step that lacks it."""
    for name in (name for name in value if name == "length" or name.partition("_")[0] == "return"):
        raise ValueError(f"The history has its own eval_{name}. Give that key another name.")
    return {name: _as_way(value[name], name, ways) for name in sorted(value)}


def _as_way(given: Any, name: str, ways: tuple[str, ...]) -> Any:
    if isinstance(given, tuple | list) and len(given) == 2:
        stand_in = as_float(given[1], f"The value of a step without {name}")
        return _as_way(given[0], name, ways), stand_in
    return match_name(given, ways, f"way to track {name}")


def tracked_on_the_host(env: Env) -> dict[str, Any]:
    """Return the ways of the tracked keys that a Python env itself reports."""
    tracks = (each for each in wrappers_of(env) if isinstance(each, Reporter))
    return {k: x for each in tracks for k, x in each.keys.items() if k in env.source.like.info}


class Reporter(Wrapper):
    """A wrapper that reads these `keys` of `info`, and changes no step."""

    _keeps_frames: ClassVar[bool] = True

    keys: Any

    def _missing_info(self, env: Env) -> set[str]:
        return self.keys.keys() - info_shapes(env).keys()


class Track(Reporter):
    keys: Annotated[Any, _as_ways]

    def spec(self, env: Env) -> Spec:
        info = info_shapes(env)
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
            so_far[name] = jnp.where(
                steps == 1, new, later.get(way if isinstance(way, str) else way[0], new)
            )
        memory = select(step.done, self._blank(), (steps, so_far))
        step = step._replace(state=WrapperState(step.state, memory))
        return step, info | {TRACKED: info.get(TRACKED, {}) | so_far}

    def _blank(self) -> tuple[Array, dict[str, Array]]:
        return jnp.int32(0), dict.fromkeys(self.keys, jnp.float32(0))


def info_shapes(env: Env) -> Info:
    """Return the shapes and dtypes of a step's `info`."""

    def first_info(key: Array) -> Info:
        return env.step_with_info(key, env.reset(key)[1], zeros(env.spec.action))[1]

    return jax.eval_shape(first_info, jax.eval_shape(jax.random.key, 0))
