"""How a network reads a space, and so what a trained one depends on."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.spaces.definitions import Box, Discrete, Space, Spec, is_space, map_spaces


def holds_pixels(space: Space) -> bool:
    """Whether a network divides the values of `space` by 255."""
    return isinstance(space, Box) and space.dtype == np.uint8 and space._reading != "numbers"


def channels_first(space: Space) -> bool:
    """Whether the last three axes are plainly `[channels, height, width]`, as in PyTorch."""
    if not isinstance(space, Box) or len(space.shape) < 3 or reads_as_format_1(space):
        return False
    channels, height, width = space.shape[-3:]
    return min(height, width) >= max(2 * channels, 8)


def reads_as_format_1(space: Space) -> bool:
    """Whether `space` belongs to a network that was trained under the readings of format 1."""
    return isinstance(space, Box) and space._reading == "format-1"


def readings_of(spec: Spec) -> int:
    """Return the format whose readings the observations of `spec` follow."""
    spaces = jax.tree.leaves(spec.observation, is_leaf=is_space)
    return 1 if any(map(reads_as_format_1, spaces)) else 2


def read_alike(spec: Spec, trained: Spec) -> Spec:
    """Return `spec` with the readings of format 1 wherever `trained` has them."""

    def follow(space: Space, other: Space) -> Space:
        return space.replace(_reading="format-1") if reads_as_format_1(other) else space

    return spec.replace(observation=map_spaces(follow, spec.observation, trained.observation))


def kinds_of(spaces: Any) -> list[str]:
    """Return what each space's values are to a network, such as "floats" or "pixels"."""

    def kind(space: Space) -> str:
        if holds_pixels(space):
            return "uint8" if reads_as_format_1(space) else "pixels"
        return "floats" if jnp.issubdtype(space.dtype, jnp.floating) else "integers"

    return [kind(space) for space in jax.tree.leaves(spaces, is_leaf=is_space)]


def sizes_of(spec: Spec) -> str:
    """Return the sizes that a trained network depends on, as text to compare and to show."""

    def size(space: Space) -> Any:
        return (
            f"{space} {space.shape}".removesuffix(" ()")
            if isinstance(space, Discrete)
            else space.shape
        )

    team = f"the team {spec.groups} with " if spec.team else ""
    sizes = (map_spaces(size, spaces) for spaces in (spec.observation, spec.action))
    return "{}observations {} and actions {}".format(team, *sizes)
