"""A gymnax environment paired with its params, as one pytree."""

import dataclasses
import hashlib
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.envs.contract import as_env_action, read_spec
from jrl.inputs import as_bool, as_float, as_int, strong_types, unknown_name
from jrl.spaces import Spec, conform, zeros
from jrl.static import Static


class Step(NamedTuple):
    """The result of `Env.step`.

    Where the episode ended, `obs` and `state` begin the next one. `next_obs` is always the
    observation before that reset.
    """

    obs: Any
    state: Any
    reward: Any
    terminated: Array
    truncated: Array
    next_obs: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Env:
    """What `jrl.make` returns. Its params are leaves, so they can be traced and vmapped.

    Attributes:
        params: The gymnax params.
        spec: The observation and action spaces under those params.
    """

    params: Any
    spec: Spec
    _source: Static[Any] = dataclasses.field(metadata={"static": True})
    _recipe: Static[tuple[str, dict[str, Any]]] | None = dataclasses.field(
        default=None, metadata={"static": True}
    )

    @property
    def source(self) -> Any:
        """The gymnax environment: a copy of the one that `make` was given."""
        return self._source.value

    @property
    def name(self) -> str:
        """The environment's name."""
        return self.spec.name

    def replace(self, **changes: Any) -> Self:
        """Return the same environment with some params changed, or all of them with `params=`."""
        params = with_changes(changes.pop("params", self.params), changes, self.name)
        return dataclasses.replace(self, params=params, spec=read_spec(self._source, params))

    def reset(self, key: Array) -> tuple[Any, Any]:
        """Start one episode, and return `(obs, state)`. Use `jax.vmap` for many."""
        obs, state = self.source.reset(key, self.params)
        return self._observation(obs), strong_types(state)

    def step(self, key: Array, state: Any, action: Any) -> Step:
        """Take one step in one environment, and reset it if the episode ends."""
        obs, state, reward, terminated, truncated, info = self.source.step(
            key, state, as_env_action(action), self.params
        )
        return Step(
            obs=self._observation(obs),
            state=strong_types(state),
            reward=conform(reward, self.spec.reward, (), "The reward"),
            terminated=jnp.asarray(terminated, bool).reshape(()),
            truncated=jnp.asarray(truncated, bool).reshape(()),
            next_obs=self._observation(info["final_observation"]),
        )

    def _observation(self, obs: Any) -> Any:
        return conform(obs, self.spec.observation, (), "The observation")

    def __repr__(self) -> str:
        return f"Env({self.name}, {self.params})"


def recipe_of(env: Env) -> tuple[str, dict[str, Any]] | None:
    """Return the name and constructor arguments that make `env`, or None for a user's object."""
    return None if env._recipe is None else env._recipe.value


def with_edition(env: Env) -> Env:
    """Return `env` marked with a hash of its program, as its code stands at this moment.

    An edit to a helper or a global that the env uses then compiles anew, and nothing else does.
    """

    def play(params: Any, key: Array) -> Any:
        played = dataclasses.replace(env, params=params)
        obs, state = played.reset(key)
        return obs, played.step(key, state, zeros(env.spec.action))

    shapes = jax.eval_shape(lambda params: (params, jax.random.key(0)), strong_types(env.params))
    edition = hashlib.sha256(jax.jit(play).lower(*shapes).as_text().encode()).hexdigest()
    return dataclasses.replace(env, _source=Static(env.source, edition))


def param_names(params: Any) -> list[str]:
    """Return the names of the fields of gymnax `params`."""
    return [f.name for f in dataclasses.fields(params)] if dataclasses.is_dataclass(params) else []


def with_changes(params: Any, changes: dict[str, Any], env_name: str) -> Any:
    """Return `params` with `changes`, each converted to the type of the value that it replaces."""
    for name in changes.keys() - param_names(params):
        raise unknown_name(name, param_names(params), f"{env_name} param")
    cleaned = {
        name: convert_like(getattr(params, name), new, name) for name, new in changes.items()
    }
    return dataclasses.replace(params, **cleaned) if cleaned else params


def convert_like(old: Any, new: Any, name: str) -> Any:
    """Return `new` in the type of the value `old` that it replaces."""
    if isinstance(new, jax.core.Tracer):
        return new.astype(jnp.result_type(old)) if isinstance(old, float) else new
    if isinstance(old, bool):
        return as_bool(new, name)
    if name == "max_steps_in_episode":
        return type(old)(as_int(new, name, minimum=1))
    if isinstance(old, int | float):
        number = as_float(new, name)
        # Some defaults are ints only by spelling, so a fraction is kept.
        return int(number) if isinstance(old, int) and np.all(number % 1 == 0) else number
    if isinstance(old, np.ndarray | jax.Array):
        if np.ndim(new) < old.ndim:
            raise ValueError(f"{name} must be an array like its default {old.shape}, not {new!r}.")
        return np.asarray(new, old.dtype)
    return new
