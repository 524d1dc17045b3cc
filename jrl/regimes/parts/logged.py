"""Logged steps, as an algorithm would have had them from its own play."""

from typing import Any

import jax
import jax.numpy as jnp

from jrl.data.table import Table
from jrl.transition import Transition

# The moments take in a data set this many numbers at a time, so that it is never copied whole.
_CHUNK = 2**20


def as_if_played(algo: Any, state: Any, windows: Transition) -> Transition:
    """Give `windows` `[batch, time]` the extras of `act` as zeros, such as a fresh carry."""
    obs = jax.tree.map(lambda x: x[:, 0], windows.obs)
    shapes = jax.eval_shape(lambda: algo.act(jax.random.key(0), state, obs, True).extras)
    extras = jax.tree.map(lambda x: jnp.zeros(windows.done.shape + x.shape[1:], x.dtype), shapes)
    return windows.replace(extras=extras)


def with_moments(state: Any, table: Table) -> Any:
    """Return `state` with the moments of all observations, if it keeps any and has none yet."""
    if state.observations is None:
        return state
    width = sum(x[0].size for x in jax.tree.leaves(table.observations))
    size = min(max(_CHUNK // width, 1), len(table))

    def add(moments: Any, rows: jax.Array) -> Any:
        obs = table.take(rows).obs
        return moments.add(obs, obs.get("alive", {}) if state.spec.team else {})

    whole, rest = divmod(len(table), size)
    moments = jax.lax.fori_loop(
        0, whole, lambda i, x: add(x, i * size + jnp.arange(size)), state.observations
    )
    moments = add(moments, whole * size + jnp.arange(rest)) if rest else moments
    return state.replace(observations=state.observations.or_else(moments))
