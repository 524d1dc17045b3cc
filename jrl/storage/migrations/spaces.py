"""The spaces that release 0.1 misread, for the networks that were trained on them."""

import warnings
from typing import Any

import numpy as np

from jrl.envs import Env
from jrl.spaces import Box, Discrete, MultiBinary, Spec
from jrl.spaces.definitions import Space, map_spaces
from jrl.spaces.readings import sizes_of
from jrl.wrappers import Wrapper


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


def with_stored_spaces(env: Env, stored: dict[str, Any]) -> Env:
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
