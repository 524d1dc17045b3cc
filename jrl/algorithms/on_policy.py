"""What the on-policy loop asks of an algorithm."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base import S, compiled
from jrl.algorithms.optimizing import Optimizing
from jrl.algorithms.sequences import stored_carry
from jrl.networks.memory import merge_time, stepper
from jrl.settings import Plural, Size, setting
from jrl.transition import Transition, as_batch
from jrl.updates.learner import Metrics


class OnPolicy(Optimizing[S]):
    """An algorithm that learns from its latest rollout, and then drops it.

    A subclass also writes `with_targets`.
    """

    n_steps: Size = setting(128, "Steps of each environment in one rollout.")
    n_epochs: Size = setting(4, "Passes over each rollout.")
    batch_size: Size = setting(256, "Transitions in one gradient step.")
    sequence_length: Plural = setting(16, "With memory, the steps that a gradient flows through.")

    def validate(self) -> None:
        super().validate()
        if self.batch_size > self.num_envs * self.n_steps:
            raise ValueError(
                f"batch_size {self.batch_size} is larger than a rollout of num_envs * n_steps = "
                f"{self.num_envs * self.n_steps}. Lower the first or raise the others."
            )
        for name in "n_steps", "batch_size":
            if self.recurrent and getattr(self, name) % self.sequence_length:
                raise ValueError(
                    f"With a recurrent encoder, {name} must be a multiple of sequence_length "
                    f"{self.sequence_length}, not {getattr(self, name)}."
                )

    @property
    def samples(self) -> int:
        """The number of rows of `prepare` in one batch."""
        return self.batch_size // self.sequence_length if self.recurrent else self.batch_size

    def prepare(self, state: S, rollout: Transition) -> tuple[S, Transition]:
        """Turn a rollout `[envs, time]` into rows with their targets, to shuffle and `update` on.

        A row is one step, or with memory `sequence_length` steps.
        """
        rollout = as_batch(rollout, state.spec)
        if rollout.terminated.ndim == 1:
            rollout = jax.tree.map(lambda x: x[:, None], rollout)
        if self.recurrent and rollout.terminated.shape[1] % self.sequence_length:
            raise ValueError(
                f"A rollout of shape {rollout.terminated.shape} cannot be cut into sequences of "
                f"sequence_length {self.sequence_length}."
            )
        return _prepare(self, state, rollout)

    def update(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step, on rows from `prepare` or on a whole rollout `[envs, time]`."""
        if "target" not in (getattr(batch, "extras", None) or {}):
            state, batch = self.prepare(state, batch)
        return super().update(key, state, batch)

    def with_targets(self, state: S, rollout: Transition) -> tuple[S, Transition]:
        """Return the rollout `[envs, time]` with a dict of extras that holds a `"target"`."""
        raise NotImplementedError

    def _along(self, network: nn.Module, params: Any, rollout: Transition) -> tuple[Any, Any]:
        """Return the network's outputs `[envs, time, ...]` at `obs` and at `next_obs`."""
        step = stepper(network, params)
        carry = merge_time(stored_carry(rollout)) if self.recurrent else None
        outputs, carry = step(merge_time(rollout.obs), carry)
        both = outputs, step(merge_time(rollout.next_obs), carry)[0]
        return jax.tree.map(lambda x: x.reshape(*rollout.done.shape, *x.shape[1:]), both)

    def _steps(self, network: nn.Module, batch: Transition) -> tuple[Transition, Any]:
        """Return the batch as single steps, and the `apply(params, obs)` that goes with them."""
        if not self.recurrent:
            return batch, network.apply
        carry = jax.tree.map(lambda x: x[:, 0], stored_carry(batch))
        starts = jnp.pad(batch.done[:, :-1], ((0, 0), (1, 0)))

        def apply(params: Any, _: Any) -> Any:
            return merge_time(network.apply(params, batch.obs, carry, starts)[0])

        return merge_time(batch), apply


@compiled
def _prepare(algo: OnPolicy[S], state: S, rollout: Transition) -> tuple[S, Transition]:
    state, rollout = algo.with_targets(state, rollout)
    row = (algo.sequence_length,) if algo.recurrent else ()
    return state, jax.tree.map(lambda x: x.reshape(-1, *row, *x.shape[2:]), rollout)
