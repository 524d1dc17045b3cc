"""What the adapters of JAX suites share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jax import Array

from jrl.envs.lazy_reset import ResetsLazily


def in_float32(method: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a simulator's matrix products from TF32, which a GPU would use by default."""

    @functools.wraps(method)
    def call(*args: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return method(*args)

    return call


class Adapted(NamedTuple):
    """The suite's own state, with the steps taken, whether a limit ended them, and any sums."""

    inner: Any
    time: Array
    timed_out: Array
    sums: Any = None

    @classmethod
    def first(cls, inner: Any, sums: Any = None) -> "Adapted":
        return cls(inner, np.int32(0), np.bool_(False), sums)  # type: ignore[arg-type]


@struct.dataclass
class Limit:
    max_steps_in_episode: int


class Adapter(ResetsLazily):
    """A suite's env with gymnax's interface. A subclass writes `reset_env` and `step_env`."""

    def __init__(self, env: Any, name: str) -> None:
        self.env, self.name = env, name
        self.keywords: dict[str, Any] = {}

    @property
    def channels_first(self) -> bool | None:
        return getattr(self.env, "channels_first", None)

    def reset(self: Any, key: Array, params: Any = None) -> tuple[Any, Adapted]:
        return self.reset_env(key, self.default_params if params is None else params)

    def is_truncated(self, state: Adapted, params: Any) -> Array:
        return state.timed_out

    def observation_space(self, params: Any) -> Any:
        """Return unbounded boxes in the shapes of a real observation."""
        return _boxes(jax.eval_shape(self.reset, jax.eval_shape(jax.random.key, 0), params)[0])


def _boxes(node: Any) -> Any:
    if isinstance(node, dict):
        return spaces.Dict({key: _boxes(value) for key, value in node.items()})
    return spaces.Box(-np.inf, np.inf, node.shape)
