"""The kinds of space, and walking a pytree of spaces."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jrl.core.identity import LATER_FIELD

# Envs write "no bound" as infinity, and as the largest float too.
UNBOUNDED = 1e38
# An image up to this size is a grid of cells, each of which may hold an object.
GRID = 12

Reading = Literal["pixels", "numbers", "bytes", "raw"]
"""How a network reads a box. The first two follow from the bounds of uint8. Trained weights may
impose the others: bytes are read as pixels whatever they hold, and raw whole numbers as they are,
even by a normaliser.
"""

Channels = Literal["first", "last", "guessed"]
"""Where a picture's channels are. Trained weights may impose a guess from the shape."""


class Box(struct.PyTreeNode):
    """Arrays of `shape` and `dtype`. The bounds are leaves, since they may follow traced params.

    uint8 values count as pixels, which networks scale to 0..1, if all are declared to reach 255.
    """

    low: Any
    high: Any
    shape: tuple[int, ...] = struct.field(pytree_node=False)
    dtype: Any = struct.field(pytree_node=False, default=np.dtype(np.float32))
    # Static, because a network is built from spaces whose bounds are traced.
    _reading: Reading | None = struct.field(
        pytree_node=False, default=None, repr=False, metadata={**LATER_FIELD}
    )
    _channels: Channels | None = struct.field(
        pytree_node=False, default=None, repr=False, metadata={**LATER_FIELD}
    )

    def __post_init__(self) -> None:
        if self._reading is None and np.dtype(self.dtype) == np.uint8:
            high = np.inf if isinstance(self.high, jax.core.Tracer) else np.asarray(self.high).min()
            # With no bound to go by, pixels are what has two long sides and a photo's channels.
            short = [n for n in self.shape if n <= GRID]
            is_photo = len(self.shape) - len(short) == 2 and short in ([], [1], [3], [4])
            pixels = high >= 255 if high < UNBOUNDED else is_photo
            object.__setattr__(self, "_reading", "pixels" if pixels else "numbers")

    @property
    def width(self) -> int:
        """The length of an element as a flat vector."""
        return math.prod(self.shape)

    @property
    def bounded(self) -> bool:
        """Whether all bounds are finite. Traced ones are taken on trust."""
        known = [x for x in (self.low, self.high) if not isinstance(x, jax.core.Tracer)]
        return all(np.all(np.abs(bound) < UNBOUNDED) for bound in known)

    def __str__(self) -> str:
        dtype = f", {np.dtype(self.dtype)}" if is_whole(self) else ""
        if isinstance(self.low, jax.core.Tracer) or isinstance(self.high, jax.core.Tracer):
            return f"Box({self.shape}{dtype})"
        return f"Box({np.min(self.low):g}, {np.max(self.high):g}, {self.shape}{dtype})"


class Discrete(struct.PyTreeNode):
    """`n` whole numbers from `start` on, in arrays of `shape`."""

    n: int = struct.field(pytree_node=False)
    shape: tuple[int, ...] = struct.field(pytree_node=False, default=())
    dtype: Any = struct.field(pytree_node=False, default=np.dtype(np.int32))
    start: int = struct.field(pytree_node=False, default=0, metadata={**LATER_FIELD})

    @property
    def width(self) -> int:
        """The length of an element as a flat one-hot vector."""
        return self.n * math.prod(self.shape)

    def __str__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


class MultiDiscrete(struct.PyTreeNode):
    """Arrays of `shape` whose entries each have their own number of values, and their own first.

    `nvec` and `start` are flat. They repeat along leading axes, such as that of a group's agents.
    """

    nvec: tuple[int, ...] = struct.field(pytree_node=False)
    shape: tuple[int, ...] = struct.field(pytree_node=False)
    dtype: Any = struct.field(pytree_node=False, default=np.dtype(np.int32))
    start: tuple[int, ...] = struct.field(pytree_node=False, default=(0,))

    @property
    def width(self) -> int:
        """The length of an element as a flat vector, with each entry one-hot."""
        return int(counts(self).sum())

    def __str__(self) -> str:
        start = f", start={list(self.start)}" if any(self.start) else ""
        return f"MultiDiscrete({list(self.nvec)}{start})"


class MultiBinary(MultiDiscrete):
    """Actions whose entries are each 0 or 1. Observed bits are a `Box`."""

    def __str__(self) -> str:
        return f"MultiBinary({len(self.nvec)})"


Choices = Discrete | MultiDiscrete
Space = Box | Choices


def counts(space: Choices) -> np.ndarray:
    """Return how many values each entry has, in an array of `space.shape`."""
    return np.resize(space.n if isinstance(space, Discrete) else space.nvec, space.shape)


def starts(space: Choices) -> np.ndarray:
    """Return the first value of each entry, in an array of `space.shape`."""
    return np.resize(space.start, space.shape).astype(np.int32)


def is_whole(space: Space) -> bool:
    """Whether `space` holds whole numbers or flags."""
    return not jnp.issubdtype(space.dtype, jnp.floating)


def is_space(node: Any) -> bool:
    """Tell a space from a container of spaces."""
    return isinstance(node, Space)


def is_per_agent(state: Any, groups: Mapping[str, Any]) -> bool:
    """Whether a team's world state is `{group: [agents, ...]}` rather than one for all."""
    return isinstance(state, Mapping) and state.keys() == groups.keys()


def map_spaces(function: Callable[..., Any], spaces: Any, *values: Any) -> Any:
    """Apply `function(space, *value)` to each space of a pytree of spaces."""
    return jax.tree.map(function, spaces, *values, is_leaf=is_space)


def parts(spaces: Any) -> list[Space]:
    """Return the spaces in a pytree of spaces, in JAX's order: that of a dict's sorted keys."""
    return jax.tree.leaves(spaces, is_leaf=is_space)


def from_parts(spaces: Any, values: Iterable[Any]) -> Any:
    """Return a value for each of `parts(spaces)` in the containers of `spaces`."""
    return jax.tree.unflatten(jax.tree.structure(spaces, is_leaf=is_space), list(values))


def show(spaces: Any) -> str:
    """Return a pytree of spaces as text for a message."""
    return str(map_spaces(str, spaces)).replace("'", "")


def with_agents(spaces: Any, agents: int) -> Any:
    """Return the spaces of a group, from those of one of its agents."""
    return map_spaces(lambda space: space.replace(shape=(agents, *space.shape)), spaces)


def one_agent(spaces: Any) -> Any:
    """Undo `with_agents`."""
    return map_spaces(lambda space: space.replace(shape=space.shape[1:]), spaces)


def width(spaces: Any) -> int:
    """Return the length of an element of `spaces` as one flat vector."""
    return sum(space.width for space in parts(spaces))
