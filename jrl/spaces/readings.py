"""How a network reads a space, and so what a trained one depends on."""

from typing import Any

import numpy as np

from jrl.spaces.definitions import (
    GRID,
    Box,
    Channels,
    Space,
    from_parts,
    is_whole,
    map_spaces,
    parts,
)
from jrl.spaces.spec import Spec

Marks = dict[str, str]
"""The `"reading"` and the `"channels"` that trained weights impose on a box, if any."""


def is_picture(space: Space) -> bool:
    """Whether `space` has axes enough for a height, a width and channels."""
    return isinstance(space, Box) and len(space.shape) >= 3


def holds_pixels(space: Space) -> bool:
    """Whether a network divides the values of `space` by 255."""
    return isinstance(space, Box) and space.dtype == np.uint8 and space._reading != "numbers"


def channels_first(space: Space) -> bool:
    """Whether the last three axes are read as `[channels, height, width]`, as in PyTorch."""
    if not isinstance(space, Box) or not is_picture(space):
        return False
    if space._channels in ("first", "last"):
        return space._channels == "first"
    channels, height, width = space.shape[-3:]
    return min(height, width) >= max(2 * channels, 8)


def is_doubtful(space: Box) -> bool:
    """Whether neither the env nor the shape says at which end a picture's channels are."""
    if len(space.shape) < 3 or space._channels:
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
        return space.replace(_channels=channels) if is_picture(space) else space

    return map_spaces(mark, spaces)


def is_imposed(space: Space) -> bool:
    """Whether trained weights say how the values of `space` are read, and not its bounds."""
    return isinstance(space, Box) and space._reading in ("bytes", "raw")


def marks_of(spec: Spec) -> list[Marks]:
    """Return what trained weights impose on each part of an observation."""

    def marks(space: Space) -> Marks:
        if not isinstance(space, Box) or not (is_imposed(space) or space._channels == "guessed"):
            return {}
        found = {"reading": is_imposed(space) and space._reading, "channels": space._channels}
        return {name: str(mark) for name, mark in found.items() if mark}

    return list(map(marks, parts(spec.observation)))


def with_marks(spec: Spec, marks: list[Marks]) -> Spec:
    """Undo `marks_of`, on any spec of the same sizes."""
    if not any(marks):
        return spec
    pairs = zip(parts(spec.observation), marks, strict=True)
    spaces = (space.replace(**{f"_{k}": x for k, x in each.items()}) for space, each in pairs)
    return spec.replace(observation=from_parts(spec.observation, spaces))


def kinds_of(spaces: Any) -> list[str]:
    """Return what each space's values are to a network, such as "floats" or "pixels"."""

    def kind(space: Space) -> str:
        if holds_pixels(space):
            return "uint8" if is_imposed(space) else "pixels"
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
