"""Other libraries' spaces as jrl's. Attributes tell them apart, so look-alikes work."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.spaces.definitions import (
    Box,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Space,
    is_space,
    map_spaces,
    parts,
    starts,
)


def as_spaces(spaces: Any, observed: bool = False) -> Any:
    """Return a pytree of spaces with jrl's in place of any of Gymnasium's or gymnax's.

    Bits are a `Box` if they are `observed`, and otherwise choices.
    """
    if is_space(spaces) or not any(map(_is_foreign, parts(spaces))):
        return spaces

    def ours(space: Any) -> Any:
        return convert(space, "The spec", observed, typed=True) if _is_foreign(space) else space

    return map_spaces(ours, spaces)


def zeros(spaces: Any, *leading: int) -> Any:
    """Return zeros, or first choices, with each leaf `[*leading, *space.shape]`."""

    def first(space: Space) -> Any:
        value = 0 if isinstance(space, Box) or not np.any(space.start) else starts(space)
        return jnp.full((*leading, *space.shape), value, space.dtype)

    return map_spaces(first, as_spaces(spaces))


def convert(space: Any, name: str, observed: bool = False, typed: bool = False) -> Any:
    """Return a pytree of jrl's spaces. Unless `typed`, observations get dtypes from real ones."""
    if isinstance(getattr(space, "spaces", None), Mapping):
        return {key: convert(inner, name, observed, typed) for key, inner in space.spaces.items()}
    if hasattr(space, "spaces"):
        return tuple(convert(inner, name, observed, typed) for inner in space.spaces)
    if _is_bits(space):
        shape = _integers(getattr(space, "shape", None) or space.n)
        return (
            Box(_bound(0), _bound(1), shape, np.dtype(np.int8 if typed else np.float32))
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
        is_whole = dtype.kind in "biu" and (typed or not observed)
        return _of_integers(box, dtype) if is_whole else box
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


def _is_foreign(node: Any) -> bool:
    return hasattr(node, "sample") and hasattr(node, "contains")
