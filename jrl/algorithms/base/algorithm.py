"""Every field and method that an algorithm inherits, in one line of descent.

`Algorithm` is the protocol between algorithms and whoever drives them, jrl's loops or a user's own.
`OffPolicy` and `OnPolicy` add what each of the two loops asks for.
"""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base import compiled
from jrl.algorithms.base.state import Decision, State, inner, outer, spec_of
from jrl.algorithms.parts import optimizers
from jrl.algorithms.parts.optimizers import Optimizer, is_built
from jrl.algorithms.parts.rollouts import as_rollout
from jrl.core.fields import Role
from jrl.core.inputs import as_int, as_key, as_switch
from jrl.core.settings import fields_with
from jrl.core.traced_settings import TracedSettings
from jrl.losses import n_step_transition
from jrl.networks import ActorCriticEncoderConfig, FullyConnectedNetwork, MLPEncoderConfig
from jrl.networks.defaults import DEFAULT_MLP
from jrl.networks.encoders import reads_floats
from jrl.networks.memory import is_recurrent
from jrl.regimes import FromReplay, FromRollouts, Prioritized, Regime, Source
from jrl.schedules import Clock, linear, linear_decay
from jrl.settings import Count, Fraction, Limit, NonNegative, Plural, Positive, Rate, Size, setting
from jrl.spaces import Spec
from jrl.spaces.conforming import conform_batch
from jrl.transition import Transition, as_batch
from jrl.updates.learner import Metrics

S = TypeVar("S", bound=State)

_PAIRS = ActorCriticEncoderConfig, FullyConnectedNetwork
# Keeps a transition that was once predicted exactly from never being sampled again.
_LEAST_ERROR = 1e-6


class Algorithm(TracedSettings, Generic[S]):
    """Settings, and the pure functions that they configure.

    An algorithm is a pytree. Its float fields are the leaves, so they can be vmapped and changed
    without compiling. All other fields are static.

    Callers use `init`, `act`, `advance` and `update`, which check their input and are jitted. A
    subclass writes `initial_state`, `policy` and `learn`, which get clean arrays. It may
    set the class variables `for_teams`, `takes_memory` (it accepts a recurrent encoder) and
    `default_mlp` (its encoder for vectors).
    """

    gamma: Fraction = setting(0.99, "Discount per step.")
    num_envs: Size = setting(16, "Environments that step side by side.")
    compute_dtype: Literal["float32", "bfloat16"] = setting(
        "float32", "For the products of hidden layers. Params and jrl's heads stay float32."
    )
    normalize_observations: bool = setting(False, "Standardise by the running moments.")
    shaping_steps: Positive | None = setting(
        None, "Learn from the env's shaped_reward too, fading to 0 over this many transitions."
    )
    for_teams: ClassVar[bool] = False
    takes_memory: ClassVar[bool] = False
    _takes_pairs: ClassVar[bool] = False
    default_mlp: ClassVar[MLPEncoderConfig] = DEFAULT_MLP

    def validate(self) -> None:
        for name, encoder in encoders_of(self).items():
            if is_recurrent(encoder) and not self.takes_memory:
                raise ValueError(
                    f"{name} is recurrent, but {type(self).__name__} cannot use memory. "
                    "An algorithm that can sets takes_memory."
                )
            if isinstance(encoder, _PAIRS) and not self._takes_pairs:
                raise ValueError(
                    f"{name} is a {type(encoder).__name__}, which has a policy and a value side "
                    f"and serves PPO. Give {type(self).__name__} a plain encoder."
                )

    @property
    def recurrent(self) -> bool:
        """Whether the policy has memory, and so a `carry`."""
        return any(map(is_recurrent, encoders_of(self).values()))

    def init(self, key: Array, spec: Spec, steps: ArrayLike) -> S:
        """Return a fresh state for `spec`, with schedules that span `steps` transitions."""
        if not isinstance(spec, Spec):
            raise ValueError(f"spec must be a Spec, such as jrl.make(name).spec, not {spec!r}.")
        self.check_spec(spec)
        if not isinstance(steps, jax.core.Tracer):
            steps = float(as_int(steps, "steps", minimum=1))
        integers = all(map(reads_floats, encoders_of(self).values()))
        return compiled.init(self, as_key(key), spec, steps, integers)

    def act(
        self, key: Array, state: S, obs: Any, explore: bool = False, carry: Any = None
    ) -> Decision:
        """Choose actions for `obs` `[batch, ...]`: the best ones, or with exploration."""
        obs = conform_batch(obs, spec_of(state).observation, "obs")
        return compiled.act(self, as_key(key), state, obs, carry, as_switch(explore, "explore"))

    def advance(self, state: S, transitions: ArrayLike) -> S:
        """Move the clock of schedules and target copies on by a number of transitions."""
        return state.replace(clock=state.clock.advance(transitions))

    def update(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step on `batch`, and move the targets if they are due."""
        return compiled.update(self, as_key(key), state, as_batch(batch, spec_of(state)))

    def shaping(self, state: S) -> Array | None:
        """Return the present weight of the env's shaped reward, or None if that is not used."""
        if self.shaping_steps is None:
            return None
        return linear(1.0, 0.0, self.shaping_steps, state.clock.now)

    def check_spec(self, spec: Spec) -> None:
        """Raise `ValueError` if the algorithm cannot work with `spec`."""
        name = type(self).__name__
        if spec.team and not self.for_teams:
            raise ValueError(
                f"{name} trains one agent, but {spec.name} has the team {spec.groups}. "
                "Use MADDPG, MAPPO, QMIX or another algorithm for teams."
            )
        if self.for_teams and not spec.team:
            raise ValueError(
                f"{name} trains a team, but {spec.name} has one agent and declares no groups. "
                "Use DDPG, TD3, SAC, DQN or PPO."
            )

    def regime(self) -> Regime:
        """Return the way in which `train` and `sweep` train the algorithm."""
        raise ValueError(
            f"{type(self).__name__} has no way of training. Subclass OffPolicy or OnPolicy, or "
            "return a jrl.regimes.Regime from its method regime."
        )

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> S:
        """Create the networks' params and the optimizers' states."""
        raise NotImplementedError

    def policy(self, key: Array, state: S, obs: Any, carry: Any, explore: bool) -> Decision:
        """Choose actions for `obs` `[batch, ...]`. A `carry` of None is a fresh one."""
        raise NotImplementedError

    def learn(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step. Each scalar metric is averaged into the run's history."""
        raise NotImplementedError


class Optimizing(Algorithm[S]):
    """An algorithm that learns by gradient steps. Its rates have the type `LearningRate`."""

    optimizer: Optimizer = setting(
        optax.adam,
        "An optax factory such as optax.adamw or its name, called with the learning rate; "
        "or a built transform, which brings its own rate.",
    )
    weight_decay: NonNegative | None = setting(None, "Passed to the optimizer's factory, if set.")
    max_grad_norm: Limit | None = setting(10.0, "Clip the gradient to this global norm.")
    linear_lr_decay: bool = setting(False, "Lower the learning rates linearly over the run.")
    _for_factory: ClassVar[tuple[str, ...]] = ("weight_decay",)

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        built = is_built(given.get("optimizer", cls.optimizer))
        unused = (*fields_with(Role.LEARNING_RATE, cls), *cls._for_factory) if built else ()
        return super()._implied(given) | dict.fromkeys(unused)

    def validate(self) -> None:
        super().validate()
        rates = fields_with(Role.LEARNING_RATE, type(self))
        if is_built(self.optimizer):
            for name in (*rates, *self._for_factory, "linear_lr_decay"):
                if getattr(self, name) is not None and getattr(self, name) is not False:
                    raise ValueError(
                        f"{name} would be ignored, because optimizer is a built transform. Leave "
                        f"{name} out, or pass a factory such as optimizer=optax.adamw."
                    )
            return
        for name in (name for name in rates if getattr(self, name) is None):
            raise ValueError(f"{name} must be a number unless optimizer is a built transform.")
        optimizers.check_factory(self.optimizer, **self._factory_options())

    def transform(self, learning_rate: Any, clock: Clock) -> optax.GradientTransformation:
        """Return gradient clipping followed by the optimizer, at the rate for `clock`."""
        if self.linear_lr_decay:
            learning_rate = linear_decay(learning_rate, clock.length)(jnp.maximum(clock.now - 1, 0))
        options = self._factory_options()
        return optimizers.build(self.optimizer, learning_rate, self.max_grad_norm, **options)

    def _factory_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._for_factory}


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
        return FromReplay(self, Prioritized() if self.prioritized_replay else Source())

    @property
    def window(self) -> int:
        """The number of consecutive steps in one sample from replay."""
        return self.n_step

    @property
    def samples(self) -> int:
        """The number of windows in one batch."""
        return self.batch_size

    def observe(self, state: S, obs: Any) -> S:
        """Add fresh observations `[batch, ...]` to the moments of `normalize_observations`."""
        if state.observations is None:
            return state
        return compiled.observe(state, conform_batch(obs, state.spec.observation, "obs"))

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
        return compiled.prepare(self, state, as_rollout(rollout, spec_of(state), length))

    def update(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step, on rows from `prepare` or on a whole rollout `[envs, time]`."""
        spec_of(state)
        if "target" not in (getattr(batch, "extras", None) or {}):
            state, batch = self.prepare(state, batch)
        # The rows are standardised already.
        learned, metrics = super().update(key, inner(state), batch)
        return outer(learned, state), metrics

    def with_targets(self, state: S, rollout: Transition) -> tuple[S, Transition]:
        """Return the rollout `[envs, time]` with a dict of extras that holds a `"target"`."""
        raise NotImplementedError


def encoders_of(algo: Algorithm[Any]) -> dict[str, Any]:
    """Return the fields that have the type `Encoder`."""
    return {name: getattr(algo, name) for name in fields_with(Role.ENCODER, type(algo))}
