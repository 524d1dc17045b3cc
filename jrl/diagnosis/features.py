"""What each entry of an observation was seen to do."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jrl.spaces import Box
from jrl.spaces.definitions import UNBOUNDED


class Feature(NamedTuple):
    """One entry of a box.

    Attributes:
        size, spread: The root mean square of its values, and their deviation.
        excess: How far it left its bounds, as a share of their range.
    """

    name: str
    space: Box
    size: float
    spread: float
    seen: tuple[float, float]
    declared: tuple[float, float]
    excess: float


def extremes(name: str, space: Box, values: np.ndarray) -> Iterator[Feature]:
    """Yield the entries of `values` `[rows, *shape]` with the most size, spread and excess."""
    x = values.reshape(len(values), -1)
    x = x[np.isfinite(x).all(axis=1)].astype(float)
    if not x.size:
        return
    low, high = (
        np.broadcast_to(b, space.shape).ravel().astype(float) for b in (space.low, space.high)
    )
    least, most = x.min(axis=0), x.max(axis=0)
    size, spread = np.sqrt(np.mean(x**2, axis=0)), x.std(axis=0)
    unit = np.where((high > low) & (high - low < UNBOUNDED), high - low, np.maximum(size, 1e-30))
    excess = np.maximum(np.maximum(low - least, most - high), 0) / unit
    for i in {int(each.argmax()) for each in (size, spread, excess)}:
        index = ", ".join(map(str, np.unravel_index(i, space.shape or (1,))))
        ranges = (least[i], most[i]), (low[i], high[i])
        entry = f"{name}[{index}]" if space.shape else name
        yield Feature(entry, space, size[i], spread[i], *ranges, excess[i])
