"""A gymnax environment paired with its params, as one pytree."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.core.compile_keys import Static
from jrl.core.identity import LATER_FIELD, program_digest
from jrl.core.inputs import strong_types
from jrl.envs.adapters.from_gymnax import has_finite_horizon
from jrl.envs.contract import as_env_action, read_spec
from jrl.envs.foreign import Foreign
from jrl.envs.logs import Logs
from jrl.envs.mailbox import HostSource, with_info
from jrl.envs.params import with_changes
from jrl.spaces import Spec, zeros
from jrl.spaces.conforming import conform

Recipe = tuple[str, dict[str, Any]]
"""The name and the constructor arguments that make an env."""

Mail = Literal["any", "steps"] | None
"""What compiled code may ask of a host env's mailbox. A user's code may ask nothing."""

Info = dict[str, Any]
# Under this key, `info` has what `wrappers.track` has gathered in the episode so far.
TRACKED = "tracked_in_episode"
# Under this one, it may have a further reward that only training sees.
SHAPED = "shaped_reward"
# Under these, it has what `wrappers.keep_info` keeps: as it is, and to be summed like a reward.
KEPT, KEPT_AMOUNTS = "kept_values", "kept_amounts"
_GYMNAX_INFO = "final_observation", "terminated", "truncated"
_NO_MAKER = Static(None)


class Step(NamedTuple):
    """The result of `Env.step`.

    Where the episode ended, `obs` and `state` begin the next one. `next_obs` is always the
    observation before that reset.
    """

    obs: Any
    state: Any
    reward: Any
    terminated: Array
    truncated: Array
    next_obs: Any

    @property
    def done(self) -> Array:
        """Whether the episode ended, for either reason."""
        return jnp.logical_or(self.terminated, self.truncated)


class Layer(struct.PyTreeNode):
    """One wrapper, with the spec of the env inside it."""

    wrapper: Static[Any] = struct.field(pytree_node=False)
    inner: Spec


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Env:
    """What `jrl.make` returns. Its params are leaves, so they can be traced and vmapped.

    Attributes:
        params: The gymnax params.
        spec: The observation and action spaces under those params.
    """

    params: Any
    spec: Spec
    _source: Static[Any] = dataclasses.field(metadata={"static": True})
    _recipe: Static[Recipe] | None = dataclasses.field(default=None, metadata={"static": True})
    _layers: tuple[Layer, ...] = dataclasses.field(default=(), metadata=LATER_FIELD)
    _mail: Mail = dataclasses.field(default=None, metadata={"static": True, **LATER_FIELD})
    # Its note is the `Maker`, which so plays no part in what is compiled or stored.
    _maker: Static[None] = dataclasses.field(
        default=_NO_MAKER, metadata={"static": True, **LATER_FIELD}
    )
    _logs: Logs | None = dataclasses.field(default=None, metadata=LATER_FIELD)
    # Who plays the other seats or groups, for the wrappers of `wrappers/seating.py`.
    _rivals: Any = dataclasses.field(default=None, metadata=LATER_FIELD)

    @property
    def source(self) -> Any:
        """The gymnax environment: a copy of the one that `make` was given, with no wrapper."""
        return self._source.value

    @property
    def name(self) -> str:
        """The environment's name."""
        return self.spec.name

    def replace(self, **changes: Any) -> "Env":
        """Return the same environment with some params changed, or all of them with `params=`."""
        params = with_changes(changes.pop("params", self.params), changes, self.name)
        recipe = self._recipe and Static(self._recipe.value, note=given_params(self) | set(changes))
        spec = read_spec(self._source, params)
        bare = dataclasses.replace(
            self, params=params, spec=spec, _recipe=recipe, _layers=(), _mail=None
        )
        return functools.reduce(_with_layer, wrappers_of(self), bare)

    def reset(self, key: Array) -> tuple[Any, Any]:
        """Start one episode, and return `(obs, state)`. Use `jax.vmap` for many."""
        if self._layers:
            obs, state = self._layers[-1].wrapper.value.reset(self._inner(), key)
        else:
            self._check_host("any")
            obs, state = self.source.reset(key, self.params)
        return self._observation(obs), strong_types(state)

    def step(self, key: Array, state: Any, action: Any) -> Step:
        """Take one step in one environment, and reset it if the episode ends."""
        return self.step_with_info(key, state, action)[0]

    def step_with_info(self, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        """Like `step`, with the dict that the env reports beside it."""
        if self._layers:
            step, info = self._layers[-1].wrapper.value.step(self._inner(), key, state, action)
        else:
            step, info = self._step_source(key, state, action)
        return Step(
            obs=self._observation(step.obs),
            state=strong_types(step.state),
            reward=conform(step.reward, self.spec.reward, (), "The reward"),
            terminated=jnp.asarray(step.terminated, bool).reshape(()),
            truncated=jnp.asarray(step.truncated, bool).reshape(()),
            next_obs=self._observation(step.next_obs),
        ), info

    def _step_source(self, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        self._check_host("any", "steps")
        *outcome, info = self.source.step(key, state, as_env_action(action), self.params)
        step = Step._make([*outcome, info["final_observation"]])
        if has_finite_horizon(self.source):
            step = step._replace(terminated=step.done)
        return step, {name: value for name, value in info.items() if name not in _GYMNAX_INFO}

    def _check_host(self, *allowed: Mail) -> None:
        if is_on_host(self) and self._mail not in allowed:
            raise ValueError(
                f"{self.name} steps on the host, so a wrapper cannot reset it."
                if self._mail
                else f"{self.name} steps on the host, and has no pure reset or step. For your own "
                "loop, env.source.factory() makes the Python env."
            )

    def _inner(self) -> Self:
        return dataclasses.replace(self, spec=self._layers[-1].inner, _layers=self._layers[:-1])

    def _observation(self, obs: Any) -> Any:
        return conform(obs, self.spec.observation, (), "The observation")

    def __repr__(self) -> str:
        return f"Env({', '.join(map(str, (self.name, self.params, *wrappers_of(self))))})"


def is_on_host(env: Env) -> bool:
    """Whether the env steps in Python."""
    return isinstance(env.source, HostSource)


def traceable(env: Env, mail: Mail = "any") -> Env:
    """Return a host env as compiled code may call it, and any other as it is."""
    return dataclasses.replace(env, _mail=mail) if is_on_host(env) else env


def with_rivals(env: Env, rivals: Any) -> Env:
    return env if rivals is env._rivals else dataclasses.replace(env, _rivals=rivals)


def given_params(env: Env) -> frozenset[str]:
    """Return the params of a named env that were set by keyword, even if to their defaults."""
    return frozenset() if env._recipe is None else env._recipe.note


def given_keywords(env: Env) -> set[str]:
    """Return those, and the arguments of its constructor that it was given."""
    return {*given_params(env), *(recipe_of(env) or ("", {}))[1]}


def wrappers_of(env: Env) -> tuple[Any, ...]:
    """Return the env's wrappers, the innermost first."""
    return tuple(layer.wrapper.value for layer in env._layers)


def peeled(env: Env, is_reached: Callable[[Env], Any]) -> Env:
    """Return `env` less its outer wrappers, down to the first that `is_reached`, or to none."""
    while env._layers and not is_reached(env):
        env = env._inner()
    return env


def source_state(state: Any) -> Any:
    """Return the state of an env's source, from inside those of jrl's and gymnax's wrappers."""
    return source_state(state.env_state) if hasattr(state, "env_state") else state


def wrapped(env: Env, wrapper: Any) -> Env:
    """Return `env` inside one more wrapper."""
    if is_on_host(env) and (missing := sorted(wrapper._missing_info(traceable(env)))):
        env = _reporting(env, missing)
    env = _with_layer(env, wrapper)
    return env if wrapper._is_stock else with_edition(env)


def rewrapped(env: Env, wrappers: Iterable[Any]) -> Env:
    """Return `env` with `wrappers` in place of its own."""
    return functools.reduce(wrapped, wrappers, peeled(env, lambda _: False))


def _with_layer(env: Env, wrapper: Any) -> Env:
    layers = *env._layers, Layer(Static(wrapper), env.spec)
    return dataclasses.replace(env, spec=wrapper.spec(traceable(env)), _layers=layers)


def _reporting(env: Env, missing: list[str]) -> Env:
    """Return a host env whose `info` has these keys, which its first step lacked."""
    return dataclasses.replace(env, _source=Static(with_info(env.source, missing), edition_of(env)))


def recipe_of(env: Env) -> Recipe | None:
    """Return what makes `env` again, or None for a user's object."""
    return None if env._recipe is None else env._recipe.value


def cooperative_of(env: Env) -> bool | None:
    """Return whether a team shares a goal, if that is for the caller of `make` to say."""
    is_asked = isinstance(env.source, Foreign) and env.spec.team and recipe_of(env) is None
    return bool(env.source.cooperative) if is_asked else None


def with_edition(env: Env) -> Env:
    """Return `env` marked with a hash of its program, as its code stands at this moment.

    An edit to a helper or a global that the env uses then compiles anew, and nothing else does.
    """

    def play(params: Any, key: Array) -> Any:
        played = dataclasses.replace(traceable(env), params=params)
        obs, state = played.reset(key)
        return obs, played.step(key, state, zeros(env.spec.action))

    shapes = jax.eval_shape(lambda params: (params, jax.random.key(0)), strong_types(env.params))
    return dataclasses.replace(env, _source=Static(env.source, program_digest(play, *shapes)))


def edition_of(env: Env) -> str | None:
    """Return the hash that `with_edition` gave a user's env, or None for a stock one."""
    return env._source.edition
