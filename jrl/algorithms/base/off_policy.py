"""What the algorithms that learn from replay inherit."""

from typing import Any, ClassVar, Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base import compiled
from jrl.algorithms.base.algorithm import Optimizing, S
from jrl.algorithms.parts.steps import Steps, by_window
from jrl.losses import n_step_transition
from jrl.regimes import FromReplay, Prioritized, Regime, Source
from jrl.regimes.hindsight import Hindsight
from jrl.schedules import Clock, linear
from jrl.settings import Count, Fraction, Plural, Rate, Size, setting
from jrl.spaces.conforming import conform_batch
from jrl.transition import Transition
from jrl.updates.learner import Metrics

# Keeps a transition that was once predicted exactly from never being sampled again.
_LEAST_ERROR = 1e-6


class OffPolicy(Optimizing[S]):
    """An algorithm that learns from replay, toward targets from a slowly moving copy."""

    _has_targets: ClassVar[bool] = True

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
    priority_alpha: Fraction = setting(
        0.6, "From an error to a priority.", needs="prioritized_replay"
    )
    priority_beta: Fraction = setting(
        0.4, "The importance weights' exponent. It rises to 1.", needs="prioritized_replay"
    )
    hindsight: Literal["future", "final", "episode"] | None = setting(
        None, "On a goal env, replay steps as if what was achieved then had been the goal."
    )
    hindsight_share: Fraction = setting(0.8, "The share of a batch that is.", needs="hindsight")

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        periodic = given.get("target_update_interval") is not None
        return super()._implied(given) | ({"tau": 1.0} if periodic else {})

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

    def regime(self) -> Regime:
        source = Prioritized() if self.prioritized_replay else Source()
        return FromReplay(self, Hindsight(source) if self.hindsight else source)

    @property
    def window(self) -> int:
        """The number of consecutive steps in one sample from replay."""
        return self.n_step

    @property
    def samples(self) -> int:
        """The number of windows in one batch."""
        return self.batch_size

    def observe(self, state: S, seen: Any) -> S:
        """Show a fresh `Transition` `[batch]` to `normalize_observations` and to the add-ons.

        Without add-ons, its observations alone will do.
        """
        is_step = isinstance(seen, Transition)
        if self.addons and not is_step:
            raise ValueError("Add-ons observe whole steps. Pass the Transition, and not its obs.")
        if state.observations is not None:
            obs = conform_batch(seen.obs if is_step else seen, state.spec.observation, "obs")
            state = compiled.observe(state, obs)
        return compiled.show_addons(self, state, seen.clean(state.spec)) if self.addons else state

    def update(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step on `batch`, and move the targets if they are due."""
        state, metrics = super().update(key, state, batch)
        if self.recurrent and "td_error" in metrics:
            metrics["td_error"] = by_window(metrics["td_error"], len(batch.terminated))
        return state, metrics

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
        """Return the new clock, and how far the targets move now: `tau` if due, or else 0.

        On a clock that has never been advanced, each update counts as one transition.
        """
        if self.target_update_interval is None:
            return clock, jnp.asarray(self.tau)
        clock = clock.replace(since_tick=clock.since_tick + (clock.now == 0))
        clock, due = clock.tick(self.target_update_interval)
        return clock, jnp.where(due, self.tau, 0)

    def _steps(self, batch: Transition) -> Steps:
        return Steps(batch, self.gamma)


class Remembering(OffPolicy[S]):
    """An off-policy algorithm that learns from sequences if its networks have memory."""

    takes_memory: ClassVar[bool] = True

    sequence_length: Plural = setting(16, "With memory, the steps of a sequence that are learned.")
    burn_in: Count = setting(4, "With memory, the steps before those that only refresh the carry.")

    @property
    def window(self) -> int:
        return self.n_step + self.recurrent * (self.burn_in + self.sequence_length - 1)

    @property
    def samples(self) -> int:
        return -(-self.batch_size // self.sequence_length) if self.recurrent else self.batch_size

    def _steps(self, batch: Transition) -> Steps:
        if not self.recurrent:
            return super()._steps(batch)
        return Steps(batch, self.gamma, self.n_step, self.burn_in)
