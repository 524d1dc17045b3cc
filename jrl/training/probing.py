"""What a state's networks give for fixed observations, by which two policies are told apart.

Checkpoints hold such outputs, so the observations and the sums must never change.
"""

import inspect
import math
from typing import Any

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.inputs import strong_types
from jrl.spaces import Box
from jrl.spaces.definitions import Space, counts, is_whole, map_spaces, starts

Outputs = dict[str, list[float]]
"""One number for each observation, under the name of what was computed."""

ROWS = 64
# A box that is wider than this is sampled around the point nearest to 0.
_WIDE = 1e4


def outputs_of(algo: Algorithm[Any], state: Any) -> Outputs:
    """Return the greedy actions at two steps in a row, and the values where jrl offers them."""
    obs = map_spaces(_spread, jax.device_get(state.spec.observation))
    found = {}
    for name, tree in jax.device_get(_compute(strong_types(algo), state, obs)).items():
        flat = np.hstack([np.reshape(x, (ROWS, -1)) for x in jax.tree.leaves(tree)]).astype(float)
        found[name] = (flat @ (2 + np.sin(np.arange(flat.shape[1]))) / flat.shape[1]).tolist()
    return found


def first_unlike(
    first: Outputs, second: Outputs, tolerance: float = 1e-4, rows: int = 0
) -> str | None:
    """Return the first output that both have, and that differs in more than so many `rows`."""
    for name in (name for name in first if name in second):
        one, other = np.array(first[name]), np.array(second[name])
        scale = np.abs(one[np.isfinite(one)]).max(initial=0)
        if np.sum(~np.isclose(one, other, 0, tolerance * scale + 1e-7, equal_nan=True)) > rows:
            return name
    return None


@jax.jit
def _compute(algo: Algorithm[Any], state: Any, obs: Any) -> dict[str, Any]:
    key, before = jax.random.key(0, impl="threefry2x32"), jax.tree.map(lambda x: x[::-1], obs)
    carry = algo.act(key, state, before).carry
    found = {"actions": algo.act(key, state, obs, carry=carry).action}
    ours = {k for cls in type(algo).__mro__ if cls.__module__[:4] == "jrl." for k in vars(cls)}
    for name in sorted(ours & {"values", "q_values"}):
        method = getattr(algo, name)
        action = [found["actions"]] * ("action" in inspect.signature(method).parameters)
        values = method(state, obs, *action, carry)
        # An ensemble's values have the critics first.
        found[name] = jax.tree.map(lambda x: x.swapaxes(0, x.shape.index(ROWS)), values)
    return found


def _spread(space: Space) -> np.ndarray:
    """Return `[ROWS, ...]` elements of `space`, with no generator that a library might change."""
    places = np.arange(ROWS * math.prod(space.shape), dtype=np.int64) + 1
    unit = ((places**2 % 10_007 * 7_919 + places * 613) % 10_007 / 10_007).reshape(-1, *space.shape)
    if not isinstance(space, Box):
        return np.asarray(starts(space) + unit * counts(space) // 1, space.dtype)
    low, high = (np.asarray(x, float) for x in (space.low, space.high))
    reach = np.resize([0.1, 1.0, 3.0, 10.0], ROWS).reshape(-1, *[1] * len(space.shape))
    middle, is_wide = np.clip(0, low, high), high - low > _WIDE
    low = np.where(is_wide, np.maximum(low, middle - reach), low)
    high = np.where(is_wide, np.minimum(high, middle + reach), high)
    values = (
        np.floor(low + unit * (high - low + 1)) if is_whole(space) else low + unit * (high - low)
    )
    return np.asarray(values, space.dtype)
