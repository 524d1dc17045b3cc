"""An environment's `Spec`."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.core.identity import LATER_FIELD
from jrl.masks import action_mask, masked_argmax
from jrl.spaces.choices import by_entry, from_index, masks_by_part
from jrl.spaces.converting import as_spaces
from jrl.spaces.definitions import UNBOUNDED, Box, Space, from_parts, is_whole, one_agent, parts


class Spec(struct.PyTreeNode):
    """All that an algorithm needs to know of an environment.

    Attributes:
        observation: A space, jrl's or Gymnasium's, or a pytree of them like one observation.
        action: The same for one action. A team has one for each group.
        name: The environment's name, for messages.
        team: Each group's name and number of agents, in order. Empty for a one-agent env. A
            group's spaces have the agents as their first axis.
        cooperative: Whether a team's agents all want the sum of their rewards to rise.
        standardized: Whether the env asks for `normalize_observations`, as by a wrapper of its own.
        literal: Whether jrl took over nothing from the env where it would, for weights trained so.
        seats: The players of a game that take turns, each with its own reward. Otherwise 0.
    """

    observation: Any
    action: Any
    name: str = struct.field(pytree_node=False, default="the environment")
    team: tuple[tuple[str, int], ...] = struct.field(pytree_node=False, default=())
    cooperative: bool = struct.field(pytree_node=False, default=False)
    standardized: bool = struct.field(pytree_node=False, default=False, metadata={**LATER_FIELD})
    literal: bool = struct.field(pytree_node=False, default=False, metadata={**LATER_FIELD})
    seats: int = struct.field(pytree_node=False, default=0, metadata={**LATER_FIELD})

    def __post_init__(self) -> None:
        object.__setattr__(self, "observation", as_spaces(self.observation, observed=True))
        object.__setattr__(self, "action", as_spaces(self.action))

    @property
    def groups(self) -> dict[str, int]:
        """`team` as a dict. Use its order, since JAX sorts the keys of dicts that it handles."""
        return dict(self.team)

    @property
    def reward(self) -> Any:
        """The space of one step's reward, a scalar, `[seats]`, or `[agents]` for each group."""
        by_group = {group: Box(-np.inf, np.inf, (size,)) for group, size in self.team}
        return by_group or Box(-np.inf, np.inf, (self.seats,) if self.seats else ())

    def random_action(self, key: Array, obs: Any) -> Any:
        """Draw a uniformly random allowed action for each of the `[batch]` observations.

        As in Gymnasium, an entry with one bound is exponential from it, and one with none normal.
        """
        if not self.team:
            return _random_action(key, self.action, obs, axes=1)
        keys = keys_of(key, self.groups)
        return {
            g: _random_action(keys[g], one_agent(self.action[g]), obs["agents"][g], axes=2)
            for g in self.groups
        }


def keys_of(key: Array, groups: Mapping[str, Any]) -> dict[str, Array]:
    """Return a key for each group."""
    return dict(zip(groups, jax.random.split(key, len(groups)), strict=True))


def keys_by_part(key: Array, count: int) -> Any:
    """Return a key for each part of an action. A lone part gets `key` itself."""
    return [key] if count == 1 else jax.random.split(key, count)


def _between(key: Array, low: Array, high: Array) -> Array:
    has_low, has_high = low > -UNBOUNDED, high < UNBOUNDED
    # Infinite bounds would leave a NaN in the branch that is not taken.
    ends = (jnp.where(has_low & has_high, bound, 0) for bound in (low, high))
    uniform = jax.random.uniform(key, low.shape, jnp.float32, *ends)
    normal = jax.random.normal(key, low.shape, jnp.float32)
    tail = jax.random.exponential(key, low.shape, jnp.float32)
    drawn = jnp.where(
        has_low, jnp.where(has_high, uniform, low + tail), jnp.where(has_high, high - tail, normal)
    )
    return drawn.astype(jnp.float32)


def _random_action(key: Array, spaces: Any, obs: Any, axes: int) -> Any:
    leading = jax.tree.leaves(obs)[0].shape[:axes]

    def draw(key: Array, space: Space, mask: Array | None) -> Array:
        if not isinstance(space, Box):
            scores = jax.random.uniform(key, (*leading, space.width))
            return from_index(space, masked_argmax(*by_entry(space, scores, mask)))
        shape = *leading, *space.shape
        low, high = (jnp.broadcast_to(bound, shape) for bound in (space.low, space.high))
        if not is_whole(space):
            return _between(key, low, high)
        drawn = _between(key, low, high + 1)
        return jnp.minimum(jnp.floor(drawn), high).astype(space.dtype)

    masks = masks_by_part(spaces, action_mask(obs), leading)
    return from_parts(spaces, map(draw, keys_by_part(key, len(masks)), parts(spaces), masks))
