"""The spaces that an env declares, as jrl's. Attributes tell them apart, so look-alikes work."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.spaces import Box, Discrete, MultiBinary, MultiDiscrete


def name_of_env(env: Any) -> str:
    return str(getattr(env, "name", type(env).__name__))


def convert(space: Any, name: str, observed: bool = False) -> Any:
    """Return a pytree of jrl's spaces. Observations get their dtypes later, from real ones."""
    if isinstance(getattr(space, "spaces", None), Mapping):
        return {key: convert(inner, name, observed) for key, inner in space.spaces.items()}
    if hasattr(space, "spaces"):
        return tuple(convert(inner, name, observed) for inner in space.spaces)
    if _is_bits(space):
        shape = _integers(getattr(space, "shape", None) or space.n)
        return (
            Box(_bound(0), _bound(1), shape)
            if observed
            else MultiBinary((2,) * math.prod(shape), shape)
        )
    start = _integers(getattr(space, "start", 0))
    for field in "nvec", "num_categories":
        if hasattr(space, field):
            nvec = getattr(space, field)
            return MultiDiscrete(
                _integers(nvec), np.shape(nvec), start=start if any(start) else (0,)
            )
    if hasattr(space, "n"):
        return Discrete(int(space.n), start=start[0])
    if hasattr(space, "low"):
        box = Box(_bound(space.low), _bound(space.high), _integers(space.shape))
        dtype = np.dtype(getattr(space, "dtype", None))
        return box if observed or dtype.kind not in "biu" else _of_integers(box, dtype)
    raise ValueError(
        f"{name} has a {type(space).__name__} space, but jrl knows Box, Discrete, MultiDiscrete, "
        "MultiBinary, Dict and Tuple."
    )


def _of_integers(box: Box, dtype: np.dtype[Any]) -> Box:
    def unbounded_at_the_limit(bound: Any) -> Any:
        array = jnp if isinstance(bound, jax.core.Tracer) else np
        return array.where(abs(bound) < 2**31, bound, array.copysign(np.float32(np.inf), bound))

    box = jax.tree.map(unbounded_at_the_limit, box)
    return box.replace(dtype=dtype if dtype.itemsize < 4 else np.dtype(np.int32))


def _is_bits(space: Any) -> bool:
    if not hasattr(space, "n"):
        return False
    shape = tuple(getattr(space, "shape", None) or ())
    return "Binary" in type(space).__name__ or (shape != (1,) and shape == _integers(space.n))


def _integers(value: Any) -> tuple[int, ...]:
    return tuple(int(n) for n in np.ravel(value))


def _bound(value: Any) -> Any:
    array = jnp if isinstance(value, jax.core.Tracer) else np
    return array.asarray(value, np.float32)
