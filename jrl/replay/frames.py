"""Replay for stacks of frames, which keeps each frame once."""

from typing import Any, Self

import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.replay.uniform import Replay

# An episode's first stack is kept whole. There is room for one in this many steps.
_SHORTEST_EPISODE = 32


class FrameReplay(struct.PyTreeNode):
    """Like `Replay`, for transitions whose `next_obs` `[stack, ...]` is `obs` moved on by a frame.

    Attributes:
        inner: The transitions, with the env's number in place of `obs`, and the place of the newest
            frame in place of `next_obs`.
        frames: Each env's ring of flat frames, `[envs, places, size]`.
        head: The place of each env's newest frame.
    """

    inner: Replay
    frames: Array
    head: Array
    stack: tuple[int, ...] = struct.field(pytree_node=False)

    @classmethod
    def create(cls, step: Any, capacity: int, window: int, kind: type[Replay]) -> Self:
        envs, *stack = step.obs.shape
        head = jnp.zeros(envs, jnp.int32)
        inner = kind.create(step.replace(obs=head, next_obs=head), capacity, window)
        rows = inner.shape[0]
        places = rows + stack[0] * (rows // _SHORTEST_EPISODE + 4)
        frames = jnp.zeros((envs, places, step.obs.size // envs // stack[0]), step.obs.dtype)
        return cls(inner, frames, head, tuple(stack))

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape

    @property
    def size(self) -> Array:
        return self.inner.size

    @property
    def cursor(self) -> Array:
        return self.inner.cursor

    @property
    def window(self) -> int:
        return self.inner.window

    def add(self, step: Any) -> Self:
        envs, depth = jnp.arange(len(self.head), dtype=jnp.int32), self.stack[0]
        obs = step.obs.reshape(len(envs), depth, -1)
        goes_on = (obs == self.frames[envs[:, None], self._places(self.head, depth)]).all((1, 2))
        head = (self.head + jnp.where(goes_on, 1, 1 + depth)) % self.frames.shape[1]
        both = jnp.concatenate([obs, step.next_obs.reshape(obs.shape)[:, -1:]], axis=1)
        frames = self.frames.at[envs[:, None], self._places(head, 1 + depth)].set(both)
        inner = self.inner.add(step.replace(obs=envs, next_obs=head))
        return self.replace(inner=inner, frames=frames, head=head)

    def sample(self, key: Array, batch_size: int) -> Any:
        return self.read(self.draw(key, batch_size)[0])

    def draw(self, key: Array, batch_size: int, beta: ArrayLike = 1.0) -> tuple[Array, Any]:
        return self.inner.draw(key, batch_size, beta)

    def read(self, slots: Array) -> Any:
        steps = self.inner.read(slots)

        def stack(newest: Array) -> Array:
            frames = self.frames[steps.obs[..., None], self._places(newest, self.stack[0])]
            return frames.reshape(*newest.shape, *self.stack)

        return steps.replace(obs=stack(steps.next_obs - 1), next_obs=stack(steps.next_obs))

    def prioritize(self, slots: Array, priority: Array) -> Self:
        return self.replace(inner=self.inner.prioritize(slots, priority))

    def cut(self) -> Self:
        return self.replace(inner=self.inner.cut())

    def contents(self) -> dict[str, Any]:
        return self.inner.contents() | {"frames": self.frames, "head": self.head}

    def with_contents(self, contents: dict[str, Any]) -> Self:
        inner = self.inner.with_contents(contents)
        return self.replace(inner=inner, frames=contents["frames"], head=contents["head"])

    def _places(self, newest: Array, count: int) -> Array:
        """Return the places `[..., count]` of the frames up to `newest`, oldest first."""
        back = jnp.arange(1 - count, 1).reshape(*[1] * newest.ndim, count)
        return (newest[..., None] + back) % self.frames.shape[1]
