"""The kinds of space, an environment's `Spec`, and walking a pytree of spaces."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.core.identity import LATER_FIELD
from jrl.masks import action_mask, masked_argmax

# Envs write "no bound" as infinity, and as the largest float too.
UNBOUNDED = 1e38
# An image up to this size is a grid of cells, each of which may hold an object.
GRID = 12

Reading = Literal["pixels", "numbers", "format-1"]
"""How a network reads a box. In format 1, all uint8 was pixels and channels always came last."""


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
        if isinstance(self.low, jax.core.Tracer) or isinstance(self.high, jax.core.Tracer):
            return f"Box({self.shape})"
        return f"Box({np.min(self.low):g}, {np.max(self.high):g}, {self.shape})"


class Discrete(struct.PyTreeNode):
    """Indices from 0 to `n - 1`, in arrays of `shape`."""

    n: int = struct.field(pytree_node=False)
    shape: tuple[int, ...] = struct.field(pytree_node=False, default=())
    dtype: Any = struct.field(pytree_node=False, default=np.dtype(np.int32))

    @property
    def width(self) -> int:
        """The length of an element as a flat one-hot vector."""
        return self.n * math.prod(self.shape)

    def __str__(self) -> str:
        return f"Discrete({self.n})"


Space = Box | Discrete


class Spec(struct.PyTreeNode):
    """All that an algorithm needs to know of an environment.

    Attributes:
        observation: A `Box`, a `Discrete`, or a pytree of them shaped like one observation.
        action: A `Box` or a `Discrete`, or for a team one for each group.
        name: The environment's name, for messages.
        team: Each group's name and number of agents, in order. Empty for a one-agent env. A
            group's spaces have the agents as their first axis.
        cooperative: Whether a team's agents all want the sum of their rewards to rise.
    """

    observation: Any
    action: Any
    name: str = struct.field(pytree_node=False, default="the environment")
    team: tuple[tuple[str, int], ...] = struct.field(pytree_node=False, default=())
    cooperative: bool = struct.field(pytree_node=False, default=False)

    @property
    def groups(self) -> dict[str, int]:
        """`team` as a dict. Use its order, since JAX sorts the keys of dicts that it handles."""
        return dict(self.team)

    @property
    def reward(self) -> Any:
        """The space of one step's reward, a scalar or `[agents]` for each group."""
        by_group = {group: Box(-np.inf, np.inf, (size,)) for group, size in self.team}
        return by_group or Box(-np.inf, np.inf, ())

    def random_action(self, key: Array, obs: Any) -> Any:
        """Draw a uniformly random allowed action for each of the `[batch]` observations."""
        if not self.team:
            return _random_action(key, self.action, obs)
        keys = dict(zip(self.groups, jax.random.split(key, len(self.team)), strict=True))
        return {g: _random_action(keys[g], self.action[g], obs["agents"][g]) for g in self.groups}


def _random_action(key: Array, space: Space, obs: Any) -> Array:
    shape = len(jax.tree.leaves(obs)[0]), *space.shape
    if isinstance(space, Discrete):
        return masked_argmax(jax.random.uniform(key, (*shape, space.n)), action_mask(obs))
    low, high = (jnp.broadcast_to(bound, shape) for bound in (space.low, space.high))
    return jax.random.uniform(key, shape, jnp.float32, low, high)


def is_space(node: Any) -> bool:
    """Tell a space from a container of spaces."""
    return isinstance(node, Space)


def is_per_agent(state: Any, groups: Mapping[str, Any]) -> bool:
    """Whether a team's world state is `{group: [agents, ...]}` rather than one for all."""
    return isinstance(state, Mapping) and state.keys() == groups.keys()


def map_spaces(function: Callable[..., Any], spaces: Any, *values: Any) -> Any:
    """Apply `function(space, *value)` to each space of a pytree of spaces."""
    return jax.tree.map(function, spaces, *values, is_leaf=is_space)


def with_agents(spaces: Any, agents: int) -> Any:
    """Return the spaces of a group, from those of one of its agents."""
    return map_spaces(lambda space: space.replace(shape=(agents, *space.shape)), spaces)


def one_agent(spaces: Any) -> Any:
    """Undo `with_agents`."""
    return map_spaces(lambda space: space.replace(shape=space.shape[1:]), spaces)


def width(spaces: Any) -> int:
    """Return the length of an element of `spaces` as one flat vector."""
    return sum(space.width for space in jax.tree.leaves(spaces, is_leaf=is_space))


def zeros(spaces: Any, *leading: int) -> Any:
    """Return an all-zero element of `spaces`, with each leaf `[*leading, *space.shape]`."""
    return map_spaces(lambda space: jnp.zeros((*leading, *space.shape), space.dtype), spaces)
