"""A gymnax environment paired with its params, as one pytree."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.compile_keys import Static
from jrl.core.identity import program_digest
from jrl.core.inputs import strong_types
from jrl.envs.adapters.from_gymnax import FINITE_HORIZON
from jrl.envs.contract import as_env_action, read_spec
from jrl.envs.params import with_changes
from jrl.spaces import Spec, zeros
from jrl.spaces.conforming import conform

Recipe = tuple[str, dict[str, Any]]
"""The name and the constructor arguments that make an env."""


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
    _recipe: Static[Recipe] | None = dataclasses.field(default=None, metadata={"static": True})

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
        if self.name in FINITE_HORIZON:
            terminated = jnp.logical_or(terminated, truncated)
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


def recipe_of(env: Env) -> Recipe | None:
    """Return what makes `env` again, or None for a user's object."""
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
    return dataclasses.replace(env, _source=Static(env.source, program_digest(play, *shapes)))


def edition_of(env: Env) -> str | None:
    """Return the hash that `with_edition` gave a user's env, or None for a stock one."""
    return env._source.edition
