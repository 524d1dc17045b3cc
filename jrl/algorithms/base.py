"""The protocol between algorithms and whoever drives them: jrl's loops or a user's own."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.inputs import as_int, as_key, strong_types
from jrl.networks import ActorCriticEncoderConfig, FullyConnectedNetwork, MLPEncoderConfig
from jrl.networks.defaults import DEFAULT_MLP
from jrl.networks.memory import is_recurrent
from jrl.networks.precision import computing_in
from jrl.schedules import Clock
from jrl.settings import Fraction, Settings, Size, field_types, plain_type, setting
from jrl.spaces import Spec, conform_batch
from jrl.static import Static
from jrl.transition import Transition, as_batch
from jrl.updates.learner import Metrics


class State(struct.PyTreeNode):
    """What an algorithm has learned. Each algorithm adds a `Learner` for each of its networks."""

    spec: Spec
    clock: Clock


class Decision(NamedTuple):
    """The result of `act`. Every leaf has a leading batch axis.

    Attributes:
        action: What to do.
        carry: A recurrent policy's memory, for the next call. It is all zeros in a new episode.
        extras: What the update needs to know later, to be stored as `Transition.extras`.
    """

    action: Any
    carry: Any = None
    extras: Any = None


_PAIRS = ActorCriticEncoderConfig, FullyConnectedNetwork

S = TypeVar("S", bound=State)
T = TypeVar("T")


class Algorithm(Settings, Generic[S]):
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
        "float32", "For the products of hidden layers. Params and heads stay float32."
    )
    for_teams: ClassVar[bool] = False
    takes_memory: ClassVar[bool] = False
    _takes_pairs: ClassVar[bool] = False
    default_mlp: ClassVar[MLPEncoderConfig] = DEFAULT_MLP
    _traced: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        hints = field_types(cls)
        cls._traced = tuple(name for name in hints if plain_type(hints[name]) is float)
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)

    def validate(self) -> None:
        for name, encoder in encoders_of(self).items():
            if is_recurrent(encoder) and not self.takes_memory:
                raise ValueError(
                    f"{name} is recurrent, but {type(self).__name__} cannot use memory. "
                    "DQN, Rainbow, PPO and PQN can."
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
        return _init(self, as_key(key), spec, steps)

    def act(
        self, key: Array, state: S, obs: Any, explore: bool = False, carry: Any = None
    ) -> Decision:
        """Choose actions for `obs` `[batch, ...]`: the best ones, or with exploration."""
        obs = conform_batch(obs, _spec_of(state).observation, "obs")
        return _act(self, as_key(key), state, obs, carry, bool(explore))

    def advance(self, state: S, transitions: ArrayLike) -> S:
        """Move the clock of schedules and target copies on by a number of transitions."""
        return state.replace(clock=state.clock.advance(transitions))

    def update(self, key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
        """Take one gradient step on `batch`, and move the targets if they are due."""
        return _update(self, as_key(key), state, as_batch(batch, _spec_of(state)))

    def check_spec(self, spec: Spec) -> None:
        """Raise `ValueError` if the algorithm cannot work with `spec`."""
        name = type(self).__name__
        if spec.team and not self.for_teams:
            raise ValueError(
                f"{name} trains one agent, but {spec.name} has the team {spec.groups}. "
                "Use MADDPG, MATD3, HADDPG, HATD3 or HASAC."
            )
        if self.for_teams and not spec.team:
            raise ValueError(
                f"{name} trains a team, but {spec.name} has one agent and declares no groups. "
                "Use DDPG, TD3, SAC, DQN or PPO."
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

    def _flatten(self) -> tuple[list[tuple[Any, Any]], Static[dict[str, Any]]]:
        if "_static" not in vars(self):
            names = [name for name in field_types(type(self)) if name not in self._traced]
            vars(self)["_static"] = Static({name: getattr(self, name) for name in names})
        leaves = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in self._traced]
        return leaves, vars(self)["_static"]

    @classmethod
    def _unflatten(cls, static: Static[dict[str, Any]], leaves: Any) -> Self:
        # No checks: JAX also passes placeholders, such as `in_axes`, through here.
        algo = object.__new__(cls)
        vars(algo).update(static.value, _static=static)
        vars(algo).update(zip(cls._traced, leaves, strict=True))
        return algo


def _spec_of(state: Any) -> Spec:
    if not isinstance(state, State):
        raise ValueError(
            f"state must come from algo.init or be run.state, not a {type(state).__name__}."
        )
    return state.spec


def encoders_of(algo: Algorithm[Any]) -> dict[str, Any]:
    """Return the fields whose names end in "encoder"."""
    return {
        name: getattr(algo, name) for name in field_types(type(algo)) if name.endswith("encoder")
    }


def compiled(method: Callable[..., T], **options: Any) -> Callable[..., T]:
    """Jit `method(algo, ...)`, with the algorithm's floats in float32 even under x64."""

    @functools.wraps(method)
    def call(algo: Algorithm[Any], *args: Any) -> T:
        with computing_in(algo.compute_dtype):
            return method(jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), algo), *args)

    return jax.jit(call, **options)


@compiled
def _init(algo: Algorithm[S], key: Array, spec: Spec, steps: Array) -> S:
    return strong_types(algo.initial_state(key, spec, Clock.create(steps)))


@functools.partial(compiled, static_argnums=5)
def _act(algo: Algorithm[S], key: Array, state: S, obs: Any, carry: Any, explore: bool) -> Decision:
    return algo.policy(key, state, obs, carry, explore)


@compiled
def _update(algo: Algorithm[S], key: Array, state: S, batch: Transition) -> tuple[S, Metrics]:
    return algo.learn(key, state, batch)
