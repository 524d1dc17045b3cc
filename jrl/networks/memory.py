"""Flax modules that may or may not have memory, and leaves with an axis of time.

A recurrent one is called as `module(x, carry, starts)` on `[batch, time, ...]`, and returns
`(outputs, carry)`. Any other is called as `module(x)`.
"""

import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.networks.modes import call


def is_recurrent(network: Any) -> bool:
    """Whether a config or a module has memory. A user's module shows it by taking a `carry`."""
    if network is None or hasattr(type(network), "recurrent"):
        return network is not None and network.recurrent
    return "carry" in inspect.signature(type(network).__call__).parameters


def then(encoder: nn.Module, head: Callable[[Any], Any], x: Any, carry: Any, starts: Any) -> Any:
    """Apply `head` to the outputs of `encoder`, and pass its carry on if it has one."""
    if not is_recurrent(encoder):
        return head(call(encoder, x))
    features, carry = call(encoder, x, carry, starts)
    return head(features), carry


def zero_where(condition: Array, tree: Any) -> Any:
    """Zero the rows of each leaf `[batch, ...]` where `condition` `[batch]` holds."""
    zero_row = jax.vmap(lambda flag, row: jnp.where(flag, jnp.zeros_like(row), row))
    return jax.tree.map(lambda leaf: zero_row(condition, leaf), tree)


def merge_time(tree: Any) -> Any:
    """Turn each leaf `[batch, time, ...]` into `[batch * time, ...]`."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def split_time(tree: Any, shape: tuple[int, ...]) -> Any:
    """Undo `merge_time`, given `(batch, time)`."""
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), tree)


def over_time(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function of rows to leaves `[batch, time, ...]`."""
    return split_time(function(merge_time(tree)), jax.tree.leaves(tree)[0].shape[:2])
