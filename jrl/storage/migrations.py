"""What earlier releases stored, in today's terms, so that its runs act as they did."""

import dataclasses
import importlib.metadata
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.identity import code_digest, digest
from jrl.envs import Env
from jrl.envs.adapters.from_gymnax import has_finite_horizon
from jrl.envs.env import edition_of, is_on_host, recipe_of
from jrl.spaces import Box, Discrete, MultiBinary, Spec
from jrl.spaces.definitions import Space, is_space, map_spaces
from jrl.spaces.readings import channels_first, holds_pixels, sizes_of
from jrl.storage.description import Description
from jrl.wrappers import Wrapper


def upgraded(description: Description) -> Description:
    """Return a description of any format with the keys of the present one."""
    return {"given": [], "observes": None, "readings": 1, "wrappers": []} | description


def upgraded_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Add the lengths of the episodes under way, from gymnax's own count where there is one."""
    returns = [x for path, x in arrays.items() if path.startswith("collector/episode_return")]
    if not returns or "collector/episode_length" in arrays:
        return arrays
    # A team's returns have the agents as their last axis.
    shape = returns[0].shape if "collector/episode_return" in arrays else returns[0].shape[:-1]
    time = arrays.get("collector/env_state/time", np.zeros(shape))
    return arrays | {"collector/episode_length": time.astype(np.int32)}


def with_format_1_readings(algo: Algorithm[Any], env: Env) -> Env:
    """Return `env` with a mark on each box that networks read otherwise under format 1."""
    normalized = getattr(algo, "normalize_observations", False)

    def mark(path: Any, space: Space) -> Space:
        if not isinstance(space, Box) or "action_mask" in jax.tree_util.keystr(path[-1:]):
            return space
        whole = np.dtype(space.dtype).kind in "biu" and not holds_pixels(space)
        differs = channels_first(space) or (whole and (normalized or space.dtype == np.uint8))
        return space.replace(_reading="format-1") if differs else space

    observation = jax.tree.map_with_path(mark, env.spec.observation, is_leaf=is_space)
    return dataclasses.replace(env, spec=env.spec.replace(observation=observation))


class Format1Spaces(Wrapper):
    """Declares the spaces as release 0.1 read them, for the networks that were trained on that."""

    def spec(self, env: Env) -> Spec:
        def observation(space: Space) -> Space:
            return space.replace(start=0) if isinstance(space, Discrete) else space

        def action(space: Space) -> Space:
            if isinstance(space, MultiBinary):
                return Discrete(len(space.nvec), space.shape[:-1])
            floats = np.dtype(np.float32)
            return (
                Box(space.low, space.high, space.shape, floats)
                if isinstance(space, Box)
                else observation(space)
            )

        return env.spec.replace(
            observation=map_spaces(observation, env.spec.observation),
            action=map_spaces(action, env.spec.action),
        )


def with_format_1_spaces(env: Env, stored: Description) -> Env:
    """Return `env` with the spaces that a run of format 1 took it to have."""
    if stored["observes"] is not None or stored["spaces"] == sizes_of(env.spec):
        return env
    misread = Format1Spaces()(env)
    if stored["spaces"] != sizes_of(misread.spec):
        return env
    warnings.warn(
        f"{env.name} has {sizes_of(env.spec)}, but this run was trained on a misreading of them, "
        f"{stored['spaces']}, and goes on with that.",
        stacklevel=5,
    )
    return misread


def edit_since_0_2(stored: dict[str, Any], envs: list[Env]) -> str | None:
    """Return how `envs` differ from the hashes in a sweep's record from release 0.2.

    Its hashes of a user's encoder or algorithm took in that release's own training, and are void.
    """
    name, now = envs[0].name, {}
    if is_on_host(envs[0]):
        if recipe_of(envs[0]) is None:
            now[f"the function that makes {name}"] = code_digest(envs[-1].source.factory.func)
    elif stored["versions"].get("jax") == importlib.metadata.version("jax"):
        now[f"the environment {name}"] = digest([x for x in map(edition_of, envs) if x])
    return next(
        (f"{k} has other code" for k in now if stored["code"].get(k, now[k]) != now[k]), None
    )


def corrections(algo: Algorithm[Any], env: Env) -> Iterator[str]:
    """Yield what release 0.1 did with these settings, and no later one can do again."""
    if has_finite_horizon(env.source):
        yield f"bootstrapped past the last step of {env.name}"
    if getattr(algo, "normalize_rewards", False):
        yield "clipped normalised rewards"
    if getattr(algo, "normalize_advantage", False):
        yield "magnified advantages that were only noise"
    if getattr(algo, "prioritized_replay", False) and hasattr(algo, "actor_encoder"):
        yield "left importance weights out of the actors' loss"
