"""An algorithm's hooks under `jit`, compiled once for all values of its float fields."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base import attached
from jrl.algorithms.base.state import Decision, State, alive_in
from jrl.algorithms.parts.normalizers import ObservationNormalizer
from jrl.core import mesh
from jrl.core.inputs import strong_types
from jrl.networks.precision import computing_in
from jrl.schedules import Clock
from jrl.spaces import Spec
from jrl.transition import Transition, cut_up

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
    normalizer = ObservationNormalizer.create(spec, integers, algo._moments) if wanted else None
    state = attached.started(algo, key, algo.initial_state(key, spec, Clock.create(steps)))
    return strong_types(state.replace(observations=normalizer))


@functools.partial(_compiled, static_argnums=5)
def act(algo: Any, key: Array, state: Any, obs: Any, carry: Any, explore: bool) -> Decision:
    return algo.policy(key, state.replace(observations=None), state.normalized(obs), carry, explore)


@functools.partial(_compiled, static_argnums=4)
def update(algo: Any, key: Array, state: Any, batch: Transition, is_raw: bool) -> Any:
    # A rollout's rows have their layout from the regime.
    batch = mesh.split(batch) if is_raw else batch
    if is_raw and state.observations is not None:
        started = state.observations.started(batch.obs, alive_in(state, batch.obs))
        state = state.replace(observations=started)
    batch = _standardized(state, batch) if is_raw else batch
    state, more = algo._teach_addons(state, batch, key)
    batch = attached.rewarded(algo, state, batch) if is_raw else batch
    state, metrics = _hook(functools.partial(algo.learn, key), state, batch)
    return state, attached.joined(metrics, more)


@_compiled
def prepare(algo: Any, state: Any, rollout: Transition) -> tuple[Any, Transition]:
    # The rollout is standardised as the policy saw it, and only the next one by the new moments.
    seen = _standardized(state, rollout)
    state = attached.observed(algo, state, seen)
    state, rows = _hook(algo.with_targets, state, attached.rewarded(algo, state, seen))
    rows = attached.with_targets(algo, state, rows, seen.reward)
    state = state if state.observations is None else observe(state, rollout.obs)
    return state, cut_up(rows, algo.sequence_length) if algo.recurrent else cut_up(rows)


@_compiled
def show_addons(algo: Any, state: Any, steps: Transition) -> Any:
    return attached.observed(algo, state, _standardized(state, steps))


@jax.jit
def observe(state: Any, obs: Any) -> Any:
    return state.replace(observations=state.observations.add(obs, alive_in(state, obs)))


def _hook(method: Any, state: State, batch: Transition) -> tuple[Any, Any]:
    """A hook's state has no normaliser, so that `q_values` leaves the batch's rows as they are."""
    learned, result = method(state.replace(observations=None), batch)
    return learned.replace(observations=state.observations), result


def _standardized(state: State, batch: Transition) -> Transition:
    return batch.replace(obs=state.normalized(batch.obs), next_obs=state.normalized(batch.next_obs))
