"""The fields and methods that all algorithms inherit.

`Algorithm` is the protocol between algorithms and whoever drives them, a regime or a user's loop.
"""

from functools import partial
from typing import Any, ClassVar, Generic, Literal, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base import attached, compiled
from jrl.algorithms.base.addon import Addons
from jrl.algorithms.base.state import Appraisal, Decision, Lesson, State, read, spec_of
from jrl.algorithms.parts.normalizers import Moments
from jrl.algorithms.parts.optimizers import Optimizer, adam_options, check_factory, is_built
from jrl.algorithms.parts.steps import Reader, Steps
from jrl.algorithms.parts.team_view import check_cooperative
from jrl.core.fields import Role
from jrl.core.frozen import fields_with
from jrl.core.inputs import as_int, as_key, as_shape, as_switch
from jrl.core.traced import TracedSettings
from jrl.kernel.steps import clipped_adam, clipping
from jrl.networks import ActorCriticEncoderConfig, FullyConnectedNetwork, MLPEncoderConfig
from jrl.networks.calls import Network
from jrl.networks.defaults import DEFAULT_MLP
from jrl.networks.encoders import reads_floats
from jrl.networks.memory import is_recurrent
from jrl.networks.modes import collections_of
from jrl.networks.precision import computing_in
from jrl.regimes import Regime
from jrl.schedules import Clock, linear, linear_decay
from jrl.settings import Fraction, Limit, NonNegative, Positive, Size, setting
from jrl.spaces import Spec
from jrl.spaces.conforming import conform_batch
from jrl.transition import Transition, as_batch
from jrl.updates.critic import discounts
from jrl.updates.learner import Learner, Metrics, stacked
from jrl.updates.norms import grad_norm

S = TypeVar("S", bound=State)

_PAIRS = ActorCriticEncoderConfig, FullyConnectedNetwork


class Algorithm(TracedSettings, Generic[S]):
    """Settings, and the pure functions that they configure.

    An algorithm is a pytree. Its float fields are the leaves, so they can be vmapped and changed
    without compiling. All other fields are static.

    Callers use `init`, `act`, `advance` and `update`, which check their input and are jitted. A
    subclass writes `initial_state`, `policy` and `learn`, which get clean arrays. It may
    set the class variables `for_teams`, `takes_memory` (it accepts a recurrent encoder),
    `needs_rewards`, `plays_mixed` (it draws its actions even where it does not explore),
    `default_mlp` (its encoder for vectors) and `tunable` (the float fields, beside its learning
    rates, that `tune` and `evolve` vary if they are given no space).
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
    addons: Addons = setting((), "Methods to add, such as jrl.addons.RND() or its name.")
    for_teams: ClassVar[bool] = False
    takes_memory: ClassVar[bool] = False
    plays_mixed: ClassVar[bool] = False
    needs_rewards: ClassVar[bool] = True
    tunable: ClassVar[tuple[str, ...]] = ("gamma",)
    _takes_any_team: ClassVar[bool] = False
    _takes_pairs: ClassVar[bool] = False
    _addon_hooks: ClassVar[tuple[str, ...]] = ()
    _moments: ClassVar[type[Moments]] = Moments
    _sums_rewards: ClassVar[bool] = False
    _takes_any_units: ClassVar[bool] = False
    default_mlp: ClassVar[MLPEncoderConfig] = DEFAULT_MLP

    def validate(self) -> None:
        attached.check(self)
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

    def distribution(self, state: S, obs: Any, carry: Any = None) -> Any:
        """Return what `act` draws from when it explores: a `Distribution`, or a team's by group.

        Where actions are discrete it has `probs`. A Q-learner's is epsilon-greedy.
        """
        with computing_in(self.compute_dtype):
            return self.policy_distribution(state, read(state, obs), carry)

    def advance(self, state: S, transitions: ArrayLike) -> S:
        """Move the clock of schedules and target copies on by a number of transitions."""
        return state.replace(clock=state.clock.advance(transitions))

    def update(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step on `batch`, and move the targets if they are due."""
        return compiled.update(self, as_key(key), state, as_batch(batch, spec_of(state)), True)

    def shaping(self, state: S) -> Array | None:
        """Return the present weight of the env's shaped reward, or None if that is not used."""
        if self.shaping_steps is None:
            return None
        return linear(1.0, 0.0, self.shaping_steps, state.clock.now)

    def check_spec(self, spec: Spec) -> None:
        """Raise `ValueError` if the algorithm cannot work with `spec`."""
        name = type(self).__name__
        if spec.team and not (self.for_teams or self._takes_any_team):
            raise ValueError(
                f"{name} trains one agent, but {spec.name} has the team {spec.groups}. "
                "Use MADDPG, MAPPO, QMIX or another algorithm for teams."
            )
        if self.for_teams and not spec.team:
            raise ValueError(
                f"{name} trains a team, but {spec.name} has one agent and declares no groups. "
                "Use DDPG, TD3, SAC, DQN or PPO."
            )
        if self._sums_rewards:
            check_cooperative(name, spec, "IQL, IPPO or MAPPO")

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

    def policy_distribution(self, state: S, obs: Any, carry: Any) -> Any:
        """Return the distribution of `policy`'s exploring choice. Only `distribution` needs it."""
        raise ValueError(f"{type(self).__name__} needs a method policy_distribution for that.")

    def learn(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step. Each scalar metric is averaged into the run's history."""
        raise NotImplementedError

    def appraise(self, state: S, obs: Any) -> Appraisal | None:
        """Optional: value `obs` `[batch, ...]`, for the history's `value_gap` and its kin."""
        return None

    def _discount(self, state: S) -> Any:
        """Return the discount that the values of `state` are learned under."""
        return self.gamma

    def _handed_to(self, algo: Any, weights: dict[str, Any]) -> tuple[dict[str, Any], bool]:
        """Return the weights by `algo`'s paths, and whether they are only those of its policy."""
        return weights, False

    def _teach_addons(self, state: S, batch: Transition, key: Array) -> tuple[S, Metrics]:
        return attached.learned(self, key, state, batch)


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
    _has_targets: ClassVar[bool] = False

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
        check_factory(self.optimizer, self._factory_options())

    def transform(self, learning_rate: Any, clock: Clock) -> optax.GradientTransformation:
        """Return gradient clipping followed by the optimizer, at the rate for `clock`."""
        if self.linear_lr_decay:
            learning_rate = linear_decay(learning_rate, clock.length)(jnp.maximum(clock.now - 1, 0))
        optimizer = self.optimizer
        if (given := adam_options(optimizer)) is not None:
            options = given | self._factory_options()
            return clipped_adam(learning_rate, self.max_grad_norm, **options)
        if not is_built(optimizer):
            optimizer = optimizer(learning_rate, **self._factory_options())
        return optax.chain(clipping(self.max_grad_norm), optimizer)

    def adjust_target(self, lesson: Lesson, target: Array) -> Array:
        """A hook: return what Q, the critic or the value regresses on, given the usual `target`."""
        return target

    def extra_loss(self, lesson: Lesson, params: Any) -> tuple[ArrayLike, Metrics]:
        """A hook: return a scalar to add to the loss of `params`, and metrics for the history."""
        return 0.0, {}

    def new_learner(
        self, variables: Any, rate: Any, clock: Clock, is_stack: bool = False
    ) -> Learner:
        """Return a learner at that learning `rate`, with a target if the algorithm has any."""
        optimizer = self.transform(rate, clock)
        optimizer = stacked(optimizer) if is_stack else optimizer
        return Learner.create(variables, optimizer, self._has_targets, collections_of(variables))

    def lesson(
        self, key: Array, state: S, network: Network, batch: Transition, part: str | None = None
    ) -> Lesson:
        """Return `network` on the rows of `batch`. Its carry is that `part` of the policy's."""
        steps, (now, later, own) = self._steps(batch), jax.random.split(key, 3)
        reader = Reader(network, steps, (now, later), self._is_noisy, part)
        functions = reader.apply, reader.next_apply, reader.forward
        return Lesson(own, state, steps.rows, discounts(steps.rows, steps.gamma), *functions)

    def adjusted(self, lesson: Lesson, target: Array) -> Array:
        """Return what the hook `adjust_target` makes of `target`, with no gradient."""
        adjusted = self.adjust_target(lesson, target)
        return jax.lax.stop_gradient(as_shape(adjusted, target.shape, jnp.float32, "The target"))

    def fit(
        self, lesson: Lesson, learner: Learner, loss: Any, rate: Any
    ) -> tuple[Learner, Metrics]:
        """Take one gradient step down `loss(outputs) -> (scalar, metrics)` and `extra_loss`."""
        optimizer = self.transform(rate, lesson.state.clock)
        extra_loss = partial(self._extra_loss, lesson)
        return learner.fit(lesson.forward, loss, optimizer, extra_loss, self._grad_norms)

    def _grad_norms(self, grads: Any) -> Metrics:
        return {"grad_norm": grad_norm(grads)}

    def _extra_loss(self, lesson: Lesson, params: Any) -> tuple[ArrayLike, Metrics]:
        return attached.extra_loss(self, lesson, params)

    def _extra_actor_loss(self, lesson: Lesson, joint: dict[str, Array]) -> Array:
        return attached.extra_actor_loss(self, lesson, joint)

    def _steps(self, batch: Transition) -> Steps:
        return Steps(batch, self.gamma, n_step=1)

    @property
    def _is_noisy(self) -> bool:
        return False

    def _factory_options(self) -> dict[str, Any]:
        return {k: x for k in self._for_factory if (x := getattr(self, k)) is not None}


def encoders_of(algo: Algorithm[Any]) -> dict[str, Any]:
    """Return the fields that have the type `Encoder`."""
    return {name: getattr(algo, name) for name in fields_with(Role.ENCODER, type(algo))}
