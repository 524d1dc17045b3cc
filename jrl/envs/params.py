"""Reading and changing the params of a gymnax environment."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.core.inputs import as_bool, as_float, as_int, unknown_name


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
    if name == "max_steps_in_episode" and old is not None:
        return type(old)(as_int(new, name, minimum=1, limit=2**31 - 1))
    if isinstance(old, int | float):
        number = as_float(new, name)
        # Some defaults are ints only by spelling, so a fraction is kept.
        return int(number) if isinstance(old, int) and np.all(number % 1 == 0) else number
    if isinstance(old, np.ndarray | jax.Array):
        if np.ndim(new) < old.ndim:
            raise ValueError(f"{name} must be an array like its default {old.shape}, not {new!r}.")
        return np.asarray(new, old.dtype)
    return new


def changed_params(params: Any, defaults: Any) -> dict[str, Any]:
    """Return the fields of `params` that differ from `defaults`, or that are traced."""
    values = {name: getattr(params, name) for name in param_names(params)}
    return {k: x for k, x in values.items() if not _same(x, getattr(defaults, k, None))}


def _same(first: Any, second: Any) -> bool:
    """Compare as float32 does, since a param may have been through a compiled program."""

    def same_leaf(a: Any, b: Any) -> bool:
        if isinstance(a, jax.core.Tracer) or isinstance(b, jax.core.Tracer):
            return False
        a, b = np.asarray(a), np.asarray(b)
        return np.array_equal(*(x.astype(np.float32) if x.dtype == float else x for x in (a, b)))

    ours, theirs = jax.tree.leaves(first), jax.tree.leaves(second)
    return len(ours) == len(theirs) and all(map(same_leaf, ours, theirs))
