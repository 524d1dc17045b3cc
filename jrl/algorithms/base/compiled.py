"""An algorithm's hooks under `jit`, compiled once for all values of its float fields."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.state import Decision
from jrl.algorithms.parts.rollouts import as_rows
from jrl.core.inputs import strong_types
from jrl.networks.precision import computing_in
from jrl.schedules import Clock
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates.learner import Metrics

T = TypeVar("T")


def _compiled(method: Callable[..., T], **options: Any) -> Callable[..., T]:
    """Jit `method(algo, ...)`, with the algorithm's floats in float32 even under x64."""

    @functools.wraps(method)
    def call(algo: Any, *args: Any) -> T:
        with computing_in(algo.compute_dtype):
            return method(jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), algo), *args)

    return jax.jit(call, **options)


@_compiled
def init(algo: Any, key: Array, spec: Spec, steps: Array) -> Any:
    return strong_types(algo.initial_state(key, spec, Clock.create(steps)))


@functools.partial(_compiled, static_argnums=5)
def act(algo: Any, key: Array, state: Any, obs: Any, carry: Any, explore: bool) -> Decision:
    return algo.policy(key, state, obs, carry, explore)


@_compiled
def update(algo: Any, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
    return algo.learn(key, state, batch)


@_compiled
def prepare(algo: Any, state: Any, rollout: Transition) -> tuple[Any, Transition]:
    state, rollout = algo.with_targets(state, rollout)
    return state, as_rows(rollout, algo.sequence_length if algo.recurrent else None)
