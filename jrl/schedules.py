"""Values over time, and the clock that they read."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_int

__all__ = ["Clock", "linear", "linear_decay"]

_WORD = 2**32


def linear(start: ArrayLike, end: ArrayLike, length: ArrayLike, step: ArrayLike) -> Array:
    """Go from `start` to `end` as `step` goes from 0 to `length`, then stay there.

    Unlike in `optax.linear_schedule`, every argument may be traced.
    """
    length, step = jnp.asarray(length, jnp.float32), jnp.asarray(step, jnp.float32)
    fraction = step / jnp.where(length > 0, length, 1)
    return jnp.where(step >= length, end, start + jnp.subtract(end, start) * fraction)


def linear_decay(learning_rate: ArrayLike, steps: ArrayLike) -> Callable[[ArrayLike], Array]:
    """Return an optax schedule that gives step s of S, counted from 1, `lr * (1 - (s - 1) / S)`.

    Like every optax schedule it is called with `s - 1`. Past step S it keeps that step's rate.
    """
    last = jnp.asarray(steps, jnp.float32) - 1
    return lambda count: linear(learning_rate, jnp.divide(learning_rate, last + 1), last, count)


class Clock(struct.PyTreeNode):
    """Counts environment transitions. Two 32-bit words hold the count, as JAX has no int64.

    Attributes:
        high, low: The count is `high * 2**32 + low`.
        since_tick: Transitions that `tick` has not yet used up.
        length: The number of transitions that schedules span, as float32.
    """

    high: Array
    low: Array
    since_tick: Array
    length: Array

    @classmethod
    def create(cls, length: ArrayLike) -> Self:
        """Return a clock at zero."""
        high, low, since_tick = (jnp.zeros((), jnp.uint32) for _ in range(3))
        return cls(high, low, since_tick, jnp.asarray(length, jnp.float32))

    @property
    def now(self) -> Array:
        """The count as float32, for schedules. `int(clock)` is exact."""
        return self.high.astype(jnp.float32) * float(_WORD) + self.low.astype(jnp.float32)

    def __int__(self) -> int:
        return int(self.high) * _WORD + int(self.low)

    def advance(self, transitions: ArrayLike) -> Self:
        """Return the clock `transitions` later."""
        words: tuple[Any, Any]
        if isinstance(transitions, jax.core.Tracer):
            words = 0, transitions
        else:
            words = divmod(as_int(transitions, "transitions", minimum=0), _WORD)
        high, low = (jnp.asarray(word, jnp.uint32) for word in words)
        total, pending = self.low + low, self.since_tick + low
        return self.replace(
            high=self.high + high + (total < low).astype(jnp.uint32),
            low=total,
            since_tick=jnp.where((high > 0) | (pending < low), np.uint32(_WORD - 1), pending),
        )

    def tick(self, interval: int) -> tuple[Self, Array]:
        """Return the new clock, and whether another `interval` transitions have passed.

        The remainder carries over, so the rate holds when `interval` is not a multiple of the
        clock's stride.
        """
        return self.replace(since_tick=self.since_tick % interval), self.since_tick >= interval
