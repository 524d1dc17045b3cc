"""Running normalisation of observations and rewards."""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.masks import action_mask
from jrl.spaces import Box, Spec
from jrl.spaces.definitions import Space, is_per_agent, is_whole, map_spaces, one_agent
from jrl.spaces.readings import holds_pixels, is_imposed
from jrl.transition import Transition

CLIP = 10.0


class Moments(struct.PyTreeNode):
    """The mean and variance of all that has been seen."""

    mean: Array
    variance: Array
    count: Array

    @classmethod
    def create(cls, shape: tuple[int, ...]) -> Self:
        """Return the moments before anything is seen: mean 0 and variance 1."""
        return cls(jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32), jnp.float32(0))

    @property
    def deviation(self) -> Array:
        """The standard deviation, which is never 0."""
        return jnp.sqrt(self.variance + 1e-8)

    def add(self, x: Array, counted: Array | None = None) -> Self:
        """Take in `x` `[..., *shape]`, or only its rows that are `counted` `[...]`."""
        x = x.reshape(-1, *self.mean.shape).astype(jnp.float32)
        where = None if counted is None else jnp.expand_dims(counted.ravel(), range(1, x.ndim)) != 0
        rows = len(x) if where is None else where.sum()
        mean, spread = (jnp.where(rows, f(x, 0, where=where), 0) for f in (jnp.mean, jnp.var))
        share, shift = rows / jnp.maximum(self.count + rows, 1), mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * spread
        return type(self)(self.mean + share * shift, variance, self.count + rows)

    def to_standard(self, value: Array) -> Array:
        """Standardise a critic's target, with no clip."""
        return (value - self.mean) / self._scale

    def from_standard(self, output: Array) -> Array:
        """Undo `to_standard`."""
        return output * self._scale + self.mean

    @property
    def _scale(self) -> Array:
        """The floor keeps targets that hardly vary from being magnified."""
        return jnp.maximum(self.deviation, 0.01 * jnp.abs(self.mean))

    def standardize(self, x: Array) -> Array:
        """Standardise a network's input, clipped to 10 deviations."""
        dtype = x.dtype if jnp.issubdtype(x.dtype, jnp.floating) else jnp.float32
        mean, deviation = (jnp.broadcast_to(each, x.shape) for each in (self.mean, self.deviation))
        return jnp.clip((x - mean) / deviation, -CLIP, CLIP).astype(dtype)


class ScaleFreeMoments(Moments):
    """Its least deviation is a share of the mean, so it reads alike in any units."""

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(self.variance + jnp.square(1e-5 * self.mean) + 1e-30)


class ObservationNormalizer(struct.PyTreeNode):
    """`Moments` for each box. Indices, masks and pixels are left as they are.

    The agents of a group pool their moments.
    """

    moments: Any

    @classmethod
    def create(cls, spec: Spec, integers: bool, kind: type[Moments] = Moments) -> Self:
        """Without `integers`, boxes of whole numbers are left as they are too."""

        def moments(space: Space) -> Moments | None:
            whole = integers and not holds_pixels(space) and not is_imposed(space)
            wanted = isinstance(space, Box) and (whole or jnp.issubdtype(space.dtype, jnp.floating))
            return kind.create(space.shape) if wanted else None

        def of(spaces: Any) -> Any:
            tree = map_spaces(moments, spaces)
            return tree if action_mask(spaces) is None else tree | {"action_mask": None}

        def pooled(spaces: Any) -> Any:
            if not is_per_agent(spaces, spec.groups):
                return of(spaces)
            return {group: of(one_agent(each)) for group, each in spaces.items()}

        if not spec.team:
            return cls(of(spec.observation))
        parts = spec.observation.items()
        return cls({name: pooled(x) if name in ("agents", "state") else None for name, x in parts})

    def seen(self, spec: Spec) -> Spec:
        """Return `spec` with the spaces of the standardised observations."""

        def floats(moments: Moments | None, space: Any) -> Any:
            return space.replace(dtype=jnp.float32) if moments and is_whole(space) else space

        spaces = jax.tree.map(floats, self.moments, spec.observation, is_leaf=_is_moments)
        return spec.replace(observation=spaces)

    def started(self, obs: Any, alive: dict[str, Array]) -> Self:
        """Take in `obs` only where nothing has been seen yet."""
        return self.or_else(self.add(obs, alive))

    def or_else(self, other: Self) -> Self:
        """Return these moments, or the `other`'s where nothing has been seen yet."""

        def start(old: Moments, new: Moments) -> Moments:
            return jax.tree.map(partial(jnp.where, old.count == 0), new, old)

        return jax.tree.map(start, self, other, is_leaf=lambda x: isinstance(x, Moments))

    def add(self, obs: Any, alive: dict[str, Array]) -> Self:
        """Take in `obs`, but for what the agents of a team see who are not `alive`."""

        def add(path: Any, moments: Moments | None, x: Any) -> Moments | None:
            group = getattr(path[1], "key", "") if len(path) > 1 else ""
            return moments and moments.add(x, alive.get(group))

        return type(self)(jax.tree.map_with_path(add, self.moments, obs, is_leaf=_is_moments))

    def __call__(self, obs: Any) -> Any:
        def apply(moments: Moments | None, x: Any) -> Any:
            return moments.standardize(x) if moments else x

        return jax.tree.map(apply, self.moments, obs, is_leaf=_is_moments)


def _is_moments(node: Any) -> bool:
    return isinstance(node, Moments | None)


class RewardNormalizer(struct.PyTreeNode):
    """Divides rewards by the deviation of each environment's running discounted return."""

    moments: Moments
    returns: Array

    @classmethod
    def create(cls, envs: int) -> Self:
        return cls(Moments.create(()), jnp.zeros(envs, jnp.float32))

    def add(self, rollout: Transition, gamma: ArrayLike) -> Self:
        """Take in the rewards of a rollout: `[envs, time]`, or a team's `[envs, time, critics]`."""
        reward = jnp.atleast_3d(rollout.reward)
        returns = self.returns.reshape(-1, reward.shape[2])
        if len(reward) != len(returns):
            raise ValueError(
                f"normalize_rewards follows the returns of num_envs={len(returns)} "
                f"environments, but the rollout has {len(reward)}."
            )

        def step(returns: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            returns = inputs[0] + gamma * returns
            return jnp.where(inputs[1][:, None], 0, returns), returns

        returns, seen = jax.lax.scan(step, returns, (reward.swapaxes(0, 1), rollout.done.T))
        return type(self)(self.moments.add(seen), returns.ravel())

    @property
    def scale(self) -> Array:
        """The divisor. Its floor keeps returns that hardly vary within reach of the critic."""
        return jnp.maximum(self.moments.deviation, jnp.abs(self.moments.mean) / CLIP)

    def __call__(self, reward: Array) -> Array:
        # Not clipped, since that would make unequal rewards equal.
        return reward / self.scale
