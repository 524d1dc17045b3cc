"""How a network reads a space, and so what a trained one depends on."""

from typing import Any

import numpy as np

from jrl.spaces.definitions import GRID, Box, Channels, Space, is_whole, map_spaces, parts
from jrl.spaces.spec import Spec


def holds_pixels(space: Space) -> bool:
    """Whether a network divides the values of `space` by 255."""
    return isinstance(space, Box) and space.dtype == np.uint8 and space._reading != "numbers"


def channels_first(space: Space) -> bool:
    """Whether the last three axes are read as `[channels, height, width]`, as in PyTorch."""
    if not isinstance(space, Box) or len(space.shape) < 3 or reads_as_format_1(space):
        return False
    if space._channels in ("first", "last"):
        return space._channels == "first"
    channels, height, width = space.shape[-3:]
    return min(height, width) >= max(2 * channels, 8)


def is_doubtful(space: Box) -> bool:
    """Whether neither the env nor the shape says at which end a picture's channels are."""
    if len(space.shape) < 3 or space._channels or reads_as_format_1(space):
        return False
    first, middle, last = space.shape[-3:]
    if channels_first(space):
        # (4, 9, 26) is as likely a small grid with many kinds of object.
        return middle <= GRID and last >= 2 * middle
    has_few = last < min(first, middle) and (first < middle or last <= max(4, middle / 2))
    return not (first == middle or has_few or last == 1 < first)


def with_channels(spaces: Any, channels: Channels) -> Any:
    """Return `spaces` with that order on each picture."""

    def mark(space: Space) -> Space:
        is_picture = isinstance(space, Box) and len(space.shape) >= 3
        return space.replace(_channels=channels) if is_picture else space

    return map_spaces(mark, spaces)


def reads_as_format_1(space: Space) -> bool:
    """Whether `space` belongs to a network that was trained under the readings of format 1."""
    return isinstance(space, Box) and space._reading == "format-1"


def readings_of(spec: Spec) -> int:
    """Return the format whose readings the observations of `spec` follow."""
    return 1 if any(map(reads_as_format_1, parts(spec.observation))) else 2


def read_alike(spec: Spec, trained: Spec) -> Spec:
    """Return `spec` with the older readings wherever `trained` has them."""

    def follow(space: Space, other: Space) -> Space:
        if isinstance(other, Box) and other._channels == "guessed":
            space = with_channels(space, "guessed")
        return space.replace(_reading="format-1") if reads_as_format_1(other) else space

    return spec.replace(observation=map_spaces(follow, spec.observation, trained.observation))


def kinds_of(spaces: Any) -> list[str]:
    """Return what each space's values are to a network, such as "floats" or "pixels"."""

    def kind(space: Space) -> str:
        if holds_pixels(space):
            return "uint8" if reads_as_format_1(space) else "pixels"
        return "integers" if is_whole(space) else "floats"

    return [kind(space) for space in parts(spaces)]


def sizes_of(spec: Spec) -> str:
    """Return the sizes that a trained network depends on, as text to compare and to show."""

    def size(space: Space) -> Any:
        return (
            space.shape if isinstance(space, Box) else f"{space} {space.shape}".removesuffix(" ()")
        )

    def action(space: Space) -> Any:
        return (
            f"integers {space.shape}" if isinstance(space, Box) and is_whole(space) else size(space)
        )

    team = f"the team {spec.groups} with " if spec.team else ""
    sizes = map_spaces(size, spec.observation), map_spaces(action, spec.action)
    return "{}observations {} and actions {}".format(team, *sizes)
