"""Resets that cost nothing where no episode has ended, under `vmap` too."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# On an accelerator, a batch resets this share of its envs at a time, until none is left. A CPU
# pays for each reset whether it is used or not, so it makes them one by one.
_SHARE = 8


def reset_where(done: Array, reset: Callable[..., Any], inputs: Any, otherwise: Any) -> Any:
    """Return `reset(*inputs)` if `done`, and else `otherwise`. `reset` closes over no tracer.

    Under `vmap`, a plain `cond` would compute the reset for every env at every step.
    """

    def fresh(inputs: Any, like: Any) -> Any:
        return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), reset(*inputs), like)

    @jax.custom_batching.custom_vmap
    def choose(done: Array, inputs: Any, otherwise: Any) -> Any:
        return jax.lax.cond(done, fresh, lambda _, old: old, inputs, otherwise)

    @choose.def_vmap
    def choose_many(envs: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def full(is_batched: bool, x: Array) -> Array:
            return x if is_batched else jnp.broadcast_to(x, (envs, *jnp.shape(x)))

        done, inputs, otherwise = jax.tree.map(full, tuple(batched), arguments)
        size = 1 if jax.default_backend() == "cpu" else -(-envs // _SHARE)
        ended = jnp.nonzero(done, size=envs + size, fill_value=envs)[0]

        def reset_some(turn: Array, result: Any) -> Any:
            rows = jax.lax.dynamic_slice_in_dim(ended, turn * size, size)
            taken = jax.tree.map(lambda x: x[jnp.minimum(rows, envs - 1)], (inputs, result))
            new = jax.vmap(fresh)(*taken)
            return jax.tree.map(lambda old, x: old.at[rows].set(x, mode="drop"), result, new)

        result = jax.lax.fori_loop(0, -(-done.sum() // size), reset_some, otherwise)
        return result, jax.tree.map(lambda _: True, result)

    return choose(done, inputs, jax.tree.map(jnp.asarray, otherwise))


class ResetsLazily:
    """gymnax's `step`, for an env whose reset is dear."""

    def step(self: Any, key: Array, state: Any, action: Any, params: Any = None) -> Any:
        params = self.default_params if params is None else params
        step_key, reset_key = jax.random.split(key)
        final, state, reward, terminated, info = self.step_env(step_key, state, action, params)
        truncated = self.is_truncated(state, params)
        inputs, current = (reset_key, params), jax.lax.stop_gradient((final, state))
        obs, state = reset_where(terminated | truncated, self.reset_env, inputs, current)
        ends = {"terminated": terminated, "truncated": truncated, "final_observation": final}
        return obs, state, reward, terminated, truncated, info | ends
