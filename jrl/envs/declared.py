"""The spaces that an env declares, as jrl's. Attributes tell them apart, so look-alikes work."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.spaces import Box, Discrete


def name_of_env(env: Any) -> str:
    return str(getattr(env, "name", type(env).__name__))


def convert(space: Any, name: str, observed: bool = False) -> Any:
    """Return a pytree of `Box` and `Discrete`."""
    if isinstance(getattr(space, "spaces", None), Mapping):
        return {key: convert(inner, name, observed) for key, inner in space.spaces.items()}
    if hasattr(space, "spaces"):
        return tuple(convert(inner, name, observed) for inner in space.spaces)
    if observed and _is_bits(space):
        return Box(_bound(0), _bound(1), _shape(getattr(space, "shape", space.n)))
    if hasattr(space, "n"):
        return Discrete(int(space.n))
    if hasattr(space, "low"):
        return Box(_bound(space.low), _bound(space.high), _shape(space.shape))
    raise ValueError(
        f"{name} has a {type(space).__name__} space, but jrl knows Box, Discrete, Dict and Tuple."
    )


def check_supported(env: Any, params: Any) -> None:
    """Refuse the spaces that `convert` would take for something else."""
    with jax.ensure_compile_time_eval():
        declared = {
            "actions": env.action_space(params),
            "observations": env.observation_space(params),
        }
    for kind, spaces in declared.items():
        for fault in filter(None, (_fault(space, kind == "actions") for space in _leaves(spaces))):
            raise ValueError(f"{name_of_env(env)} has {kind} in {fault}")


def _fault(space: Any, is_action: bool) -> str | None:
    if not hasattr(space, "n") and (hasattr(space, "nvec") or hasattr(space, "num_categories")):
        return "MultiDiscrete, which jrl cannot read. Use one Discrete, or a Box."
    if _is_bits(space):
        return "MultiBinary, which jrl cannot choose. Use a Discrete." if is_action else None
    if hasattr(space, "n") and (start := getattr(space, "start", 0)) != 0:
        return f"Discrete({space.n}, start={start}), but jrl counts from 0. Shift them in the env."
    dtype = np.dtype(getattr(space, "dtype", None))
    if is_action and hasattr(space, "low") and not hasattr(space, "n") and dtype.kind in "biu":
        return (
            f"a Box of {dtype}, but jrl's boxes take floats. Use a Discrete, or round in the env."
        )
    return None


def _is_bits(space: Any) -> bool:
    if not hasattr(space, "n"):
        return False
    shape = tuple(getattr(space, "shape", None) or ())
    return "Binary" in type(space).__name__ or (shape != (1,) and shape == _shape(space.n))


def _leaves(space: Any) -> Iterator[Any]:
    if not hasattr(space, "spaces"):
        yield space
        return
    for inner in space.spaces.values() if isinstance(space.spaces, Mapping) else space.spaces:
        yield from _leaves(inner)


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(int(n) for n in np.atleast_1d(value))


def _bound(value: Any) -> Any:
    array = jnp if isinstance(value, jax.core.Tracer) else np
    return array.asarray(value, np.float32)
