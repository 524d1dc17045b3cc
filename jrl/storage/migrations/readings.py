"""How the networks of stored work read their observations."""

from typing import Any

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.envs import Env
from jrl.spaces import Box
from jrl.spaces.definitions import Space, is_space, is_whole
from jrl.spaces.readings import Marks, channels_first, holds_pixels, is_picture
from jrl.training.run import marked


def as_read(readings: list[Marks] | int, algo: Algorithm[Any], env: Env) -> Env:
    """Return `env` with the `readings` of a description on its observations."""
    if isinstance(readings, list):
        return marked(env, readings)
    spaces = jax.tree.leaves_with_path(env.spec.observation, is_leaf=is_space)
    if readings == 1:
        return marked(env, [_in_format_1(algo, env, path, space) for path, space in spaces])
    return marked(env, [_in_format_2(space) for _, space in spaces])


def _in_format_2(space: Space) -> Marks:
    """The order of channels was a guess from the shape, whatever the env said."""
    return {"channels": "guessed"} if is_picture(space) else {}


def _in_format_1(algo: Algorithm[Any], env: Env, path: Any, space: Space) -> Marks:
    """All uint8 was pixels, no whole numbers were standardised, and channels came last."""
    if not isinstance(space, Box) or "action_mask" in jax.tree_util.keystr(path[-1:]):
        return {}
    is_bytes, normalized = space.dtype == np.uint8, getattr(algo, "normalize_observations", False)
    has_numbers = is_whole(space) and not holds_pixels(space) and (normalized or is_bytes)
    # Agents' ids change a picture's shape, and with that the guess.
    is_guessed_right = not channels_first(space.replace(_channels=None)) and not env.spec.team
    if not has_numbers and (is_guessed_right or not is_picture(space)):
        return _in_format_2(space)
    order = {"channels": "last"} if is_picture(space) else {}
    return {"reading": "bytes" if is_bytes else "raw"} | order
