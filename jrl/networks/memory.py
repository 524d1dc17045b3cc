"""Calling networks that may or may not have memory.

A recurrent one is called as `module(x, carry, starts)` on `[batch, time, ...]`, and returns
`(outputs, carry)`. Any other is called as `module(x)`.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.networks.modes import call, for_acting

Step = Callable[[Any, Any], tuple[Any, Any]]
"""`step(obs, carry) -> (outputs, carry)`, for one time step `[batch, ...]`."""


def is_recurrent(network: Any) -> bool:
    """Whether a config or a module has memory. A user's module shows it by taking a `carry`."""
    if network is None or hasattr(type(network), "recurrent"):
        return network is not None and network.recurrent
    return "carry" in inspect.signature(type(network).__call__).parameters


class OnEncoder(nn.Module):
    """A network that begins with an encoder, and has memory if that does."""

    encoder: Any

    @property
    def recurrent(self) -> bool:
        return is_recurrent(self.encoder)


def then(encoder: nn.Module, head: Callable[[Any], Any], x: Any, carry: Any, starts: Any) -> Any:
    """Apply `head` to the outputs of `encoder`, and pass its carry on if it has one."""
    if not is_recurrent(encoder):
        return head(call(encoder, x))
    features, carry = call(encoder, x, carry, starts)
    return head(features), carry


def stepper(network: nn.Module, params: Any, key: Array | None = None, **rngs: Array) -> Step:
    """Return the `Step` with which any network acts. Without memory, its carry is None."""
    apply = partial(for_acting(network, key, **rngs), params)
    return one_step(apply) if is_recurrent(network) else lambda obs, _: (apply(obs), None)


def one_step(apply: Callable[[Any, Any], tuple[Any, Any]]) -> Step:
    """Return the `Step` of `apply(sequences, carry) -> (outputs, carry)`."""

    def step(obs: Any, carry: Any) -> tuple[Any, Any]:
        outputs, carry = apply(jax.tree.map(lambda x: x[:, None], obs), carry)
        return jax.tree.map(lambda x: x[:, 0], outputs), carry

    return step


def unroll(step: Step, obs: Any, carry: Any, done: Array) -> tuple[Any, Any]:
    """Return the outputs and the carry after each step of `obs`, all `[batch, time, ...]`.

    The step after one that is `done` `[batch, time]` starts from a fresh carry.
    """

    def advance(carry: Any, inputs: tuple[Any, Array]) -> tuple[Any, Any]:
        outputs, carry = step(inputs[0], carry)
        return zero_where(inputs[1], carry), (outputs, carry)

    return _swap(jax.lax.scan(advance, carry, _swap((obs, done)))[1])


def zero_where(condition: Array, tree: Any) -> Any:
    """Zero the rows of each leaf `[batch, ...]` where `condition` `[batch]` holds."""
    zero_row = jax.vmap(lambda flag, row: jnp.where(flag, jnp.zeros_like(row), row))
    return jax.tree.map(lambda leaf: zero_row(condition, leaf), tree)


def merge_time(tree: Any) -> Any:
    """Turn each leaf `[batch, time, ...]` into `[batch * time, ...]`."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def _swap(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)
