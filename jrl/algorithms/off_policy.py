"""What the off-policy loop asks of an algorithm."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base import S
from jrl.algorithms.optimizing import Optimizing
from jrl.losses import n_step_transition
from jrl.schedules import Clock, linear
from jrl.settings import Count, Fraction, Rate, Size, setting
from jrl.transition import Transition

# Keeps a transition that was once predicted exactly from never being sampled again.
_LEAST_ERROR = 1e-6


class OffPolicy(Optimizing[S]):
    """An algorithm that learns from replay, toward targets from a slowly moving copy."""

    batch_size: Size = setting(128, "Transitions in one gradient step.")
    buffer_size: Size = setting(100_000, "Transitions that replay holds.")
    learning_starts: Count = setting(1_000, "Transitions of random play before the first update.")
    train_freq: Size = setting(1, "Vector steps between update rounds.")
    gradient_steps: Size = setting(1, "Gradient steps in one update round.")
    n_step: Size = setting(1, "Rewards that a target sums before it bootstraps.")
    tau: Rate = setting(
        0.01, "How far a target moves toward its network. 1 if only an interval is given."
    )
    target_update_interval: Size | None = setting(
        None, "Transitions between moves of the targets. None moves them at every update."
    )
    prioritized_replay: bool = setting(False, "Sample by the size of the last error.")
    priority_alpha: Fraction = setting(0.6, "The exponent that turns an error into a priority.")
    priority_beta: Fraction = setting(0.4, "The importance weights' exponent. It rises to 1.")

    @classmethod
    def _derive(cls, given: dict[str, Any]) -> dict[str, Any]:
        periodic = given.get("target_update_interval") is not None and "tau" not in given
        return super()._derive(given) | ({"tau": 1.0} if periodic else {})

    def validate(self) -> None:
        super().validate()
        if self.batch_size > self.buffer_size:
            raise ValueError(
                f"batch_size {self.batch_size} is larger than buffer_size {self.buffer_size}. "
                "Lower the first or raise the second."
            )
        if self.buffer_size < self.window * self.num_envs:
            raise ValueError(
                f"buffer_size {self.buffer_size} cannot hold {self.window} consecutive steps of "
                f"num_envs={self.num_envs}. Raise it to {self.window * self.num_envs} or more."
            )

    @property
    def window(self) -> int:
        """The number of consecutive steps in one sample from replay."""
        return self.n_step

    @property
    def samples(self) -> int:
        """The number of windows in one batch."""
        return self.batch_size

    def importance_exponent(self, clock: Clock) -> Array:
        """Return how fully the weights undo the bias of prioritised sampling at `clock`."""
        return linear(self.priority_beta, 1.0, clock.length, clock.now)

    def priorities(self, error: Array) -> Array:
        """Return the priorities `[samples]` for the `"td_error"` of an update."""
        return (jnp.abs(error) + _LEAST_ERROR) ** self.priority_alpha

    def fold(self, batch: Transition) -> tuple[Transition, ArrayLike]:
        """Return transitions `[batch]` and their discounts, from windows or single steps."""
        if batch.terminated.ndim == 1:
            return batch, self.gamma
        return n_step_transition(batch, self.gamma)

    def target_step(self, clock: Clock) -> tuple[Clock, Array]:
        """Return the new clock, and how far the targets move now: `tau` if due, or else 0."""
        if self.target_update_interval is None:
            return clock, jnp.asarray(self.tau)
        clock, due = clock.tick(self.target_update_interval)
        return clock, jnp.where(due, self.tau, 0)
