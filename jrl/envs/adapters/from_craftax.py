"""Craftax and Craftax-Classic."""

import functools
import importlib
from typing import Any

import jax
import numpy as np
from craftax.craftax_env import make_craftax_env_from_name
from jax import Array

from jrl.core.inputs import match_name
from jrl.envs.adapters.adapted import Adapted
from jrl.envs.adapters.from_old_gymnax import FromOldGymnax
from jrl.envs.env import TRACKED

_BLOCK_PIXELS = 16


class FromCraftax(FromOldGymnax):
    """It tracks the number of different achievements in an episode."""

    def step_env(self, key: Array, state: Adapted, action: Any, params: Any) -> Any:
        obs, state, reward, terminated, info = super().step_env(key, state, action, params)
        count = {"achievements": state.inner.achievements.sum(dtype=np.float32)}
        return obs, state, reward, terminated, info | count | {TRACKED: count}

    def draw(self, state: Adapted, params: Any) -> np.ndarray:
        picture = _renderer(type(state.inner).__module__.split(".")[1])(state.inner)
        return np.asarray(picture).repeat(2, axis=0).repeat(2, axis=1)


def names() -> list[str]:
    return [
        f"Craftax{game}-{view}-v1" for game in ("-Classic", "") for view in ("Symbolic", "Pixels")
    ]


def construct(name: str, changes: dict[str, Any]) -> tuple[FromCraftax, dict[str, Any]]:
    """Return the source, which takes no keywords but its params."""
    name = match_name(name, names(), "Craftax environment")
    return FromCraftax(make_craftax_env_from_name(name, auto_reset=False), f"craftax/{name}"), {}


def from_object(env: Any) -> FromOldGymnax:
    """A subclass with a `step` of its own may reset, or keep a state that is not Craftax's."""
    source = FromCraftax(env)
    return source if source.shows_ends else FromOldGymnax(env)


@functools.cache
def _renderer(game: str) -> Any:
    renderer = importlib.import_module(f"craftax.{game}.renderer")
    return jax.jit(renderer.make_craftax_pixel_renderer(_BLOCK_PIXELS))
