"""What an evaluation notes of each episode beside its score, for a run's vital signs."""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.regimes.parts import blame
from jrl.regimes.parts.collector import Collector
from jrl.spaces import Box, Spec
from jrl.spaces.definitions import UNBOUNDED, is_whole, parts
from jrl.transition import Transition, team_total

# An action this close to a bound, as a share of its range, is at it. `tanh` never quite arrives.
_NEAR = 0.005


class Outcome(struct.PyTreeNode):
    """A watch of `Episodes`. Every leaf is `[episodes, ...]`.

    Attributes:
        first, last: The first observation, and that after the latest step.
        earned: The discounted sum of all agents' rewards.
        discount: On what follows `last`, and 0 after a termination.
        at_bounds: The steps' sum of the share of continuous actions at a bound. None without any.
        culprit: Of the first NaN, or 0.
    """

    gamma: Array
    first: Any
    last: Any
    earned: Array
    discount: Array
    at_bounds: Array | None
    culprit: Array

    @classmethod
    def begin(cls, gamma: Any, spec: Spec, collector: Collector) -> Self:
        zeros, obs = jnp.zeros(len(collector.ended), jnp.float32), collector.obs
        at_bounds = zeros if any(map(_is_continuous, parts(spec.action))) else None
        gamma, culprit = zeros + jnp.float32(gamma), zeros.astype(jnp.int32)
        return cls(gamma, obs, obs, zeros, zeros + 1, at_bounds, culprit)

    def after(self, spec: Spec, step: Transition, time: Array, finished: Array) -> Self:
        """Take in one step of each episode that has not `finished`."""
        new = self.replace(
            last=step.next_obs,
            earned=self.earned + self.discount * jnp.float32(team_total(step.reward)),
            discount=jnp.where(step.terminated, 0, self.discount * self.gamma),
            culprit=blame.either(self.culprit, jax.vmap(blame.in_step)(step)),
        )
        if self.at_bounds is not None:
            new = new.replace(at_bounds=self.at_bounds + _share_at_bounds(spec, step.action))
        kept = partial(jax.vmap(jnp.where), finished)
        return jax.tree.map(lambda old, x: old if old is x else kept(old, x), self, new)


def _is_continuous(space: Any) -> bool:
    return isinstance(space, Box) and not is_whole(space)


def _share_at_bounds(spec: Spec, action: Any) -> Array:
    def at_bounds(space: Any, x: Array) -> Array:
        low, high = (jnp.broadcast_to(bound, x.shape) for bound in (space.low, space.high))
        near = jnp.where(high - low < UNBOUNDED, _NEAR * (high - low), 0)
        return ((x <= low + near) | (x >= high - near)).reshape(len(x), -1)

    pairs = zip(parts(spec.action), jax.tree.leaves(action), strict=True)
    flags = [at_bounds(space, x) for space, x in pairs if _is_continuous(space)]
    return jnp.concatenate(flags, axis=1).mean(axis=1, dtype=jnp.float32)
