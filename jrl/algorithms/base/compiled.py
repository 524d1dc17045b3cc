"""An algorithm's hooks under `jit`, compiled once for all values of its float fields."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.state import Decision, State, inner, outer
from jrl.algorithms.parts.normalizers import ObservationNormalizer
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


@functools.partial(_compiled, static_argnums=4)
def init(algo: Any, key: Array, spec: Spec, steps: Array, integers: bool) -> Any:
    wanted = algo.normalize_observations or spec.standardized
    normalizer = ObservationNormalizer.create(spec, integers) if wanted else None
    bare = State(spec, Clock.create(steps), observations=normalizer)
    return strong_types(outer(algo.initial_state(key, inner(bare).spec, bare.clock), bare))


@functools.partial(_compiled, static_argnums=5)
def act(algo: Any, key: Array, state: Any, obs: Any, carry: Any, explore: bool) -> Decision:
    return algo.policy(key, inner(state), state.normalized(obs), carry, explore)


@_compiled
def update(algo: Any, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
    if (normalizer := state.observations) is not None:
        state = state.replace(observations=normalizer.started(batch.obs))
    learned, metrics = algo.learn(key, inner(state), _standardized(state, batch))
    return outer(learned, state), metrics


@_compiled
def prepare(algo: Any, state: Any, rollout: Transition) -> tuple[Any, Transition]:
    # The rollout is standardised as the policy saw it, and only the next one by the new moments.
    prepared, seen = algo.with_targets(inner(state), _standardized(state, rollout))
    if state.observations is not None:
        state = observe(state, rollout.obs)
    return outer(prepared, state), as_rows(seen, algo.sequence_length if algo.recurrent else None)


@jax.jit
def observe(state: Any, obs: Any) -> Any:
    return state.replace(observations=state.observations.add(obs))


def _standardized(state: State, batch: Transition) -> Transition:
    obs, next_obs = (state.normalized(x) for x in (batch.obs, batch.next_obs))
    return batch.replace(obs=obs, next_obs=next_obs)
