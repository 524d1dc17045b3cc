"""Logged values in the shapes and dtypes of their spaces, or the row and column that do not fit."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jrl.data.log import Log
from jrl.distributions import distribution, output_size
from jrl.masks import FORBIDDEN, action_mask
from jrl.spaces import Box, Discrete, MultiDiscrete, Spec
from jrl.spaces.definitions import Space, counts, is_whole, one_agent, show, starts

# An action may pass a bound by this share of its range, as one that was rounded for a table does.
_SLACK = 1e-4
# Whole-numbered actions with more values than this are amounts, and not choices.
_MOST_CHOICES = 256
_MASKS_AT_ONCE = 2**16
_WORDS = {"true": "1", "false": "0", "": "nan"}


def as_numbers(log: Log, name: str, value: Any) -> np.ndarray:
    """Return an array of numbers or flags with at least one axis."""
    try:
        array = np.asarray(value)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        shapes = [np.shape(row) for row in value]
        odd = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise ValueError(
            f"In {log.row(odd)}, {name} has shape {shapes[odd]}, but before that {shapes[0]}."
        ) from None
    if array.ndim == 0:
        raise ValueError(f"{name} must have a row for each step, not be {value!r}.")
    if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16":
        return array
    import pandas as pd

    text = pd.Series(array.ravel()).astype(str).str.strip().str.lower().replace(_WORDS)
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(float).reshape(array.shape)
    is_text = np.isnan(numbers) & (text.fillna("nan") != "nan").to_numpy().reshape(array.shape)
    log.refuse(name, array, is_text, "which is not a number")
    return numbers


def as_arrays(log: Log, name: str, value: Any) -> Any:
    """Apply `as_numbers` to each part of dicts and tuples. A list has an item for each row."""
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = {key: [row[key] for row in value] for key in value[0]}
    if isinstance(value, Mapping):
        return {key: as_arrays(log, f"{name}[{key!r}]", x) for key, x in value.items()}
    if isinstance(value, tuple) and value and all(np.ndim(x) for x in value):
        return tuple(as_arrays(log, f"{name}[{i}]", x) for i, x in enumerate(value))
    return as_numbers(log, name, value)


def fitted(log: Log, name: str, value: Any, spaces: Any, bounded: bool = False) -> Any:
    """Return arrays `[rows, *space.shape]`. If they are `bounded`, a box's bounds count."""
    if isinstance(spaces, Mapping):
        if not isinstance(value, Mapping) or value.keys() != spaces.keys():
            found = list(value) if isinstance(value, Mapping) else "one array"
            raise ValueError(f"{name} must be a dict with the keys {list(spaces)}, not {found}.")
        return {k: fitted(log, f"{name}[{k!r}]", value[k], x, bounded) for k, x in spaces.items()}
    if type(spaces) is tuple:
        if not isinstance(value, tuple) or len(value) != len(spaces):
            raise ValueError(f"{name} must be a tuple of {len(spaces)} arrays: {show(spaces)}.")
        pairs = enumerate(zip(value, spaces, strict=True))
        return tuple(fitted(log, f"{name}[{i}]", *pair, bounded) for i, pair in pairs)
    if not isinstance(value, np.ndarray):
        raise ValueError(f"{name} must be one array of {show(spaces)}, not a dict or a tuple.")
    given, wanted = ([n for n in shape if n != 1] for shape in (value.shape[1:], spaces.shape))
    if given not in (wanted, [math.prod(wanted)]):
        raise ValueError(
            f"{name} has shape {value.shape}, but {spaces} needs {(len(value), *spaces.shape)}."
        )
    return _within(log, name, value.reshape(len(value), *spaces.shape), spaces, bounded)


def as_flags(log: Log, name: str, value: Any) -> np.ndarray:
    """Return `[rows]` of bool."""
    values = fitted(log, name, value, Box(-np.inf, np.inf, ()))
    log.refuse(name, values, (values != 0) & (values != 1), "but a flag is true or false, 1 or 0")
    return values != 0


def _within(log: Log, name: str, x: np.ndarray, space: Space, bounded: bool) -> np.ndarray:
    dtype = np.dtype(space.dtype)
    if x.dtype.kind not in "biu":
        # Past 3e38, a float64 would turn into infinity.
        log.refuse(name, x, ~(abs(x) <= np.finfo(np.float32).max), "and not a finite number")
        if is_whole(space):
            log.refuse(name, x, x != np.round(x), f"but {space} holds whole numbers")
    if not isinstance(space, Box):
        first = starts(space)
        log.refuse(name, x, (x < first) | (x >= first + counts(space)), f"outside {space}")
    elif bounded:
        low, high = np.asarray(space.low), np.asarray(space.high)
        slack = _SLACK * np.where(np.isfinite(high - low), high - low, 1)
        log.refuse(name, x, (x < low - slack) | (x > high + slack), f"outside {space}")
        x = np.clip(x, low, high) if ((x < low) | (x > high)).any() else x
    if is_whole(space) and x.dtype != dtype:
        log.refuse(name, x, x != x.astype(dtype), f"which {dtype} cannot hold")
    return x.astype(dtype, copy=False)


def observation_space_of(obs: Any) -> Any:
    """Return the spaces of observations for which none were declared."""

    def space(x: np.ndarray) -> Box:
        if x.dtype == np.uint8 and x.ndim > 2:
            return Box(np.float32(0), np.float32(255), x.shape[1:], x.dtype)
        return Box(np.float32(-np.inf), np.float32(np.inf), x.shape[1:] or (1,))

    return jax.tree.map(space, obs)


def action_space_of(action: Any, obs: Any) -> Any:
    """Likewise: whole numbers are choices, and others keep to the range that they have."""

    def space(x: np.ndarray) -> Space:
        x = np.where(np.isfinite(x), x, 0).reshape(x.shape if x.ndim > 1 else (-1, 1))
        low, high = x.min(axis=0).astype(np.float32), x.max(axis=0).astype(np.float32)
        first = np.minimum(low, 0).astype(int).ravel()
        sizes = np.maximum(high.ravel() - first + 1, 2)
        if (x != np.round(x)).any() or (sizes > _MOST_CHOICES).any():
            return Box(low - (low == high), high + (low == high), low.shape)
        if low.size > 1:
            start = tuple(first.tolist()) if first.any() else (0,)
            return MultiDiscrete(tuple(map(int, sizes)), low.shape, start=start)
        mask = action_mask(obs)
        is_own = isinstance(mask, np.ndarray) and isinstance(action, np.ndarray)
        return Discrete(int(mask.shape[-1] if is_own else sizes[0]), start=int(first[0]))

    return jax.tree.map(space, action)


def check_allowed(log: Log, spec: Spec, obs: Any, action: Any) -> None:
    """Refuse an action that its own observation's mask forbids. The dead may do anything."""
    players = [("action", spec.action, obs, action, True)] * (not spec.team) + [
        (f"action[{g!r}]", one_agent(spec.action[g]), obs["agents"][g], action[g], _alive(obs, g))
        for g in spec.groups
    ]
    for name, space, seen, done, alive in players:
        if (mask := action_mask(seen)) is None:
            continue
        rows, agents = len(jax.tree.leaves(done)[0]), 2 if spec.team else 1
        is_bad = np.concatenate(
            [
                _forbidden(space, agents, *_rows_from(first, (mask, done)))
                for first in range(0, rows, _MASKS_AT_ONCE)
            ]
        )
        shown = jax.tree.leaves(done)[0].reshape(*is_bad.shape, -1)[..., 0]
        log.refuse(name, shown, is_bad & alive, "which the action_mask of that row forbids")


def _alive(obs: Any, group: str) -> Any:
    return obs["alive"][group] != 0 if "alive" in obs else True


def _rows_from(first: int, tree: Any) -> Any:
    return jax.tree.map(lambda x: x[first : first + _MASKS_AT_ONCE], tree)


@jax.jit(static_argnums=1)
def _forbidden(space: Any, axes: int, mask: Any, action: Any) -> Any:
    leading = jax.tree.leaves(action)[0].shape[:axes]
    uniform = distribution(space, jax.numpy.zeros((*leading, output_size(space))), mask)
    return uniform.log_prob(uniform.to_sample(action)) < FORBIDDEN / 2
