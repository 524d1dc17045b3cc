"""Values on their way to and from Gymnasium's spaces."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

_NARROW = {"float64": np.float32, "int64": np.int32, "uint64": np.uint32}


def fitted(space: Any, value: Any, name: str) -> Any:
    """Return a copy of `value` in the shapes and dtypes of `space`, if that loses nothing.

    Floats may pass their bounds, which many envs declare loosely and no network relies on.
    """
    if isinstance(space, spaces.Box):
        return as_array(value, space.shape, space.dtype, name)
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            found = list(value) if isinstance(value, Mapping) else type(value).__name__
            raise ValueError(f"The env's {name} must have the keys {list(space)}, not {found}.")
        return {k: fitted(inner, value[k], f"{name}[{k!r}]") for k, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
            raise ValueError(f"The env's {name} must have the {len(space)} parts of {space}.")
        return tuple(fitted(x, value[i], f"{name}[{i}]") for i, x in enumerate(space))
    array = as_array(value, _shape_of(space), space.dtype, name)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count: Any = space.n if isinstance(space, spaces.Discrete) else space.nvec
        if ((array < space.start) | (array >= space.start + count)).any():
            raise ValueError(f"The env's {name} is {value}, which is not in {space}.")
    return array


def as_array(
    value: Any, shape: tuple[int, ...], dtype: Any, name: str, copy: bool = True
) -> np.ndarray:
    """Return `value` as such an array. Its shape may differ by axes of length one."""
    given = np.asarray(value)
    if given.dtype.kind not in "biuf":
        raise ValueError(f"The env's {name} must hold numbers, not {value!r}.")
    if given.shape != shape:
        if [n for n in given.shape if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(f"The env's {name} has shape {given.shape}, and not {shape}.")
        given = given.reshape(shape)
    if dtype.kind == "f" or given.dtype == dtype:
        return given.astype(dtype, copy=copy)
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype)
    if (lost := given[array != given]).size:
        raise ValueError(
            f"The env's {name} has the {given.dtype} value {lost[0]}, which its dtype {dtype} "
            "cannot hold. Declare a space that holds the values."
        )
    return array


def as_action(space: Any, value: Any) -> Any:
    """Return an action in the very type that `space` contains."""
    if isinstance(space, spaces.Dict):
        return {key: as_action(inner, value[key]) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(as_action, space, value))
    return int(value) if isinstance(space, spaces.Discrete) else np.array(value, space.dtype)


def blank(space: Any) -> Any:
    """Return zeros, or first choices, in the dtypes that JAX has by default."""
    if isinstance(space, spaces.Dict):
        return {key: blank(inner) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(blank, space))
    shape, start = _shape_of(space), getattr(space, "start", 0)
    return np.full(shape, start, _NARROW.get(space.dtype.name, space.dtype))


def each_leaf(function: Any, *trees: Any) -> Any:
    """Apply `function` to the arrays in like dicts and tuples."""
    if isinstance(trees[0], dict):
        return {key: each_leaf(function, *(x[key] for x in trees)) for key in trees[0]}
    if isinstance(trees[0], tuple):
        return tuple(each_leaf(function, *parts) for parts in zip(*trees, strict=True))
    return function(*trees)


def leaves(tree: Any) -> list[Any]:
    """Return the arrays in dicts and tuples."""
    found: list[Any] = []
    each_leaf(found.append, tree)
    return found


def row_of(tree: Any, index: int) -> Any:
    """Return one row of each array."""
    return tree[index] if isinstance(tree, np.ndarray) else each_leaf(lambda x: x[index], tree)


def stacked(rows: list[Any]) -> Any:
    """Undo `row_of`."""
    return each_leaf(lambda *each: np.stack(each), *rows)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_) or (
        isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf"
    )


def _shape_of(space: Any) -> tuple[int, ...]:
    if space.shape is None:
        raise ValueError(f"The env has a {type(space).__name__} space, which has no fixed shape.")
    return space.shape
