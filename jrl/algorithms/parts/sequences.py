"""Learning from sequences with a recurrent network."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jrl.losses import n_step_transition
from jrl.networks.memory import Step, merge_time, one_step, stepper, unroll, zero_where
from jrl.networks.modes import collections_of, for_learning
from jrl.transition import Transition
from jrl.updates.learner import TrainApply

# A sequence's error leans this much on its largest and the rest on its mean, as in R2D2.
_LARGEST_SHARE = 0.9


def remember(before: Any, after: Any) -> dict[str, Any]:
    """Return the extras that keep the carry from before a step, if the policy has one."""
    if after is None:
        return {}
    return {"carry": jax.tree.map(jnp.zeros_like, after) if before is None else before}


def window_of(algo: Any) -> int:
    """Return the steps in one sample, for an algorithm with `burn_in` and `sequence_length`."""
    return algo.n_step + algo.recurrent * (algo.burn_in + algo.sequence_length - 1)


def windows_in_batch(algo: Any) -> int:
    """Return how many such samples make `batch_size` rows."""
    return -(-algo.batch_size // algo.sequence_length) if algo.recurrent else algo.batch_size


def stored_carry(batch: Transition) -> Any:
    """Return the carry before each step of sequences `[batch, time]`."""
    if batch.terminated.ndim != 2 or "carry" not in (batch.extras or {}):
        raise ValueError(
            "A recurrent policy learns from sequences [batch, time] that hold the extras of "
            f"`act`, but the batch has shape {batch.terminated.shape} and "
            f"{'no ' * (not batch.extras)}extras."
        )
    return batch.extras["carry"]


class Sequences:
    """Windows from replay, as the single transitions that an update takes.

    The first `burn_in` steps only refresh the stored carry (Kapturowski et al., 2019). Each later
    step whose n-step window fits becomes a row of `batch`, with its discount in `gamma`.
    """

    def __init__(self, windows: Transition, burn_in: int, n_step: int, gamma: ArrayLike) -> None:
        self.carry = jax.tree.map(lambda x: x[:, 0], stored_carry(windows))
        count, time = windows.terminated.shape
        self.length = time - burn_in - n_step + 1
        if self.length < 1:
            raise ValueError(
                f"Sequences of {time} steps are too short for burn_in={burn_in} and "
                f"n_step={n_step}."
            )
        steps = windows.replace(extras=None, weight=None)
        self.warmup = jax.tree.map(lambda x: x[:, :burn_in], steps) if burn_in else None
        self.steps = jax.tree.map(lambda x: x[:, burn_in:], steps)
        # Each step's number rides along with its next_obs, to show where its n-step window ends.
        numbers = jnp.arange(self.steps.done.size).reshape(count, -1)
        spans = np.add.outer(np.arange(self.length), np.arange(n_step))
        numbered = self.steps.replace(next_obs=(self.steps.next_obs, numbers))
        folded, self.gamma = n_step_transition(
            merge_time(jax.tree.map(lambda x: x[:, spans], numbered)), gamma
        )
        next_obs, self.ends = folded.next_obs
        weight = None if windows.weight is None else windows.weight.repeat(self.length)
        self.batch = folded.replace(next_obs=next_obs, weight=weight)

    @property
    def starts(self) -> Array:
        """Whether each row of `batch` begins an episode, as `[windows, length]`."""
        return jnp.pad(self.steps.done[:, : self.length - 1], ((0, 0), (1, 0)))

    def first_carry(self, step: Step) -> Any:
        """Return the carry before each window's first row. No gradient flows through it."""
        if self.warmup is None:
            return self.carry
        carries = unroll(step, self.warmup.obs, self.carry, self.warmup.done)[1]
        carry = jax.lax.stop_gradient(jax.tree.map(lambda x: x[:, -1], carries))
        return zero_where(self.warmup.done[:, -1], carry)

    def row_carry(self, step: Step) -> Any:
        """Return `first_carry` for each row of `batch`, as `Recalled` holds it."""
        return jax.tree.map(lambda x: x.repeat(self.length, axis=0), self.first_carry(step))

    def next_carry(self, step: Step) -> Any:
        """Return the carry before each row's `next_obs`, which is that of its own episode."""
        return jax.tree.map(lambda x: x[self.ends], merge_time(self._unroll(step)[1]))

    def at_obs(self, network: Callable[[Any], Step]) -> Callable[[Any, Any], Array]:
        """Return the `apply` for `batch.obs`, from `network(params) -> Step`."""
        return lambda params, _: merge_time(self._rows(self._unroll(network(params))[0]))

    def at_next_obs(self, network: Callable[[Any], Step]) -> Callable[[Any, Any], Array]:
        """Return the `apply` for `batch.next_obs`."""
        return lambda params, obs: network(params)(obs, self.next_carry(network(params)))[0]

    def training(self, network: nn.Module, key: Array, **rngs: Array) -> TrainApply:
        """Return the `train_apply` for `batch.obs`."""

        def apply(params: Any, _: Any) -> tuple[Any, Any]:
            carry = self.first_carry(stepper(network, params, key, **rngs))
            obs, done = self._rows((self.steps.obs, self.steps.done))
            if collections_of(params):
                # Statistics move once in a gradient step, over all its rows.
                whole = for_learning(network, key, **rngs)
                (outputs, _), collections = whole(params, obs, carry, self.starts)
                return merge_time(outputs), collections

            def step(inputs: tuple[Any, Array], carry: Any) -> tuple[Any, Any]:
                now = for_learning(network, jax.random.fold_in(key, inputs[1][0]), **rngs)
                return one_step(lambda *given: now(params, *given)[0])(inputs[0], carry)

            times = jnp.arange(self.length)[None]
            return merge_time(unroll(step, (obs, times), carry, done)[0]), {}

        return apply

    def by_window(self, error: Array) -> Array:
        """Return one error for each window, from those of the rows of `batch`."""
        error = jnp.abs(error).reshape(-1, self.length)
        return _LARGEST_SHARE * error.max(axis=1) + (1 - _LARGEST_SHARE) * error.mean(axis=1)

    def _rows(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: x[:, : self.length], tree)

    def _unroll(self, step: Step) -> tuple[Any, Any]:
        return unroll(step, self.steps.obs, self.first_carry(step), self.steps.done)
