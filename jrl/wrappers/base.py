"""What a wrapper is."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.catalog import Cataloged, is_built_in
from jrl.envs import Env, Step, make
from jrl.envs.env import Info, wrapped
from jrl.envs.with_data import has_data
from jrl.spaces import Spec


class WrapperState(NamedTuple):
    """The state of a wrapper that remembers something, around that of the env inside."""

    env_state: Any
    memory: Any


class Wrapper(Cataloged):
    """A change to an environment. Declare its fields, and override what it changes.

    `MyWrapper(field=...)(env)` returns the wrapped `Env`. Each method gets the env inside.
    """

    _catalog: ClassVar[dict[str, Any]] = {}
    # Each observation is still the one before, moved on by one frame.
    _keeps_frames: ClassVar[bool] = False
    # The env's `compute_reward` still says what a goal adds to a reward.
    _keeps_goals: ClassVar[bool] = True

    def __call__(self, env: Any) -> Env:
        if has_data(env := make(env)):
            raise ValueError("A wrapper cannot change logged steps. Change the data set's arrays.")
        return wrapped(env, self)

    def spec(self, env: Env) -> Spec:
        """Return the spaces that the agent meets."""
        return env.spec

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        """Start an episode, and return `(obs, state)`."""
        return env.reset(key)

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        """Take a step. Where it is `done`, its `obs` and `state` must begin the next episode."""
        return env.step_with_info(key, state, action)

    def _calls(self, env: Env) -> int:
        """Return the most steps of the env inside that one of its own takes."""
        return 1

    def _missing_info(self, env: Env) -> Iterable[str]:
        """Return the keys of `info` that it needs, and that `env` does not give."""
        return ()

    @property
    def _is_stock(self) -> bool:
        """Whether all its code is jrl's."""
        return is_built_in(self) and not callable(getattr(self, "function", None))


def select(condition: Array, chosen: Any, otherwise: Any) -> Any:
    """Return one of two like pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def as_function(value: Any, field: str) -> Any:
    if not callable(value):
        raise ValueError(f"{field} must be a function, not {value!r}.")
    return value
