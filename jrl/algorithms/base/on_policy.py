"""What the algorithms that learn from rollouts inherit."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base import compiled
from jrl.algorithms.base.algorithm import Optimizing, S
from jrl.algorithms.base.state import spec_of
from jrl.core.inputs import as_key, as_shape
from jrl.regimes import FromRollouts, Regime
from jrl.settings import Plural, Size, setting
from jrl.spaces import Spec
from jrl.transition import Transition, as_batch
from jrl.updates.learner import Metrics


class OnPolicy(Optimizing[S]):
    """An algorithm that learns from its latest rollout, and then drops it.

    A subclass also writes `with_targets`.
    """

    _addon_hooks: ClassVar[tuple[str, ...]] = ("with_targets",)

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

    def regime(self) -> Regime:
        return FromRollouts(self)

    @property
    def samples(self) -> int:
        """The number of rows of `prepare` in one batch."""
        return self.batch_size // self.sequence_length if self.recurrent else self.batch_size

    @property
    def passes(self) -> int:
        """The number of times that the loop hands each row to `update`."""
        return self.n_epochs

    def prepare(self, state: S, rollout: Transition) -> tuple[S, Transition]:
        """Turn a rollout `[envs, time]` into rows with their targets, to shuffle and `update` on.

        A row is one step, or with memory `sequence_length` steps.
        """
        length = self.sequence_length if self.recurrent else None
        return compiled.prepare(self, state, _as_rollout(rollout, spec_of(state), length))

    def update(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step, on rows from `prepare` or on a whole rollout `[envs, time]`."""
        spec_of(state)
        if "target" not in (getattr(batch, "extras", None) or {}):
            state, batch = self.prepare(state, batch)
        # The rows are standardised already.
        spec = state.spec if state.observations is None else state.observations.seen(state.spec)
        return compiled.update(self, as_key(key), state, as_batch(batch, spec), False)

    def with_targets(self, state: S, rollout: Transition) -> tuple[S, Transition]:
        """Return the rollout `[envs, time]` with a dict of extras that holds a `"target"`."""
        raise NotImplementedError

    def _reward_unit(self, state: S) -> Any:
        """Return how much of the env's reward an advantage of 1 stands for."""
        return 1.0


def _as_rollout(rollout: Any, spec: Spec, sequence_length: int | None) -> Transition:
    """Return a clean rollout. A batch of single steps counts as one of length 1."""
    weight = getattr(rollout, "weight", None)
    per_step = (
        weight is not None and sequence_length is None and jnp.asarray(weight).size > len(weight)
    )
    rollout = as_batch(rollout.replace(weight=None) if per_step else rollout, spec)
    if per_step:
        rollout = rollout.replace(
            weight=as_shape(weight, rollout.done.shape, jnp.float32, "weight")
        )
    if rollout.terminated.ndim == 1:
        rollout = jax.tree.map(lambda x: x[:, None], rollout)
    if sequence_length and rollout.terminated.shape[1] % sequence_length:
        raise ValueError(
            f"A rollout of shape {rollout.terminated.shape} cannot be cut into sequences of "
            f"sequence_length {sequence_length}."
        )
    return rollout
