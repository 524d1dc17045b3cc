"""One-step temporal-difference targets and the losses on their errors."""

from typing import Literal

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.core.inputs import match_name
from jrl.masks import masked_argmax

Loss = Literal["huber", "mse"]


def td_target(reward: Array, discount: Array, next_value: Array) -> Array:
    """Return `reward + discount * next_value`, with no gradient.

    All arguments have one shape. `discount` is zero where the episode terminated, and there
    `next_value` is ignored even if it is not finite.
    """
    chex.assert_equal_shape([reward, discount, next_value])
    return jax.lax.stop_gradient(reward + jnp.where(discount == 0, 0, discount * next_value))


def pick(values: Array, action: Array) -> Array:
    """Return the entry of `values` `[..., actions]` at each `action` `[...]`."""
    chex.assert_shape(action, values.shape[:-1])
    # A select and a sum fuse with their neighbours; a gather's gradient is a slow scatter.
    return jnp.where(jax.nn.one_hot(action, values.shape[-1], dtype=bool), values, 0).sum(-1)


def greedy_value(q: Array, mask: Array | None = None, selector: Array | None = None) -> Array:
    """Return the value `[...]` in `q` `[..., actions]` of the best action that `mask` allows.

    For double Q-learning, `selector` holds the online values that choose the action.
    """
    return pick(q, masked_argmax(q if selector is None else selector, mask))


def regression_loss(error: Array, loss: Loss = "huber") -> Array:
    """Return each element's loss: `error ** 2` for `"mse"`, or Huber's with a threshold of 1."""
    if match_name(loss, ("huber", "mse"), "loss") == "huber":
        return optax.huber_loss(error)
    return jnp.square(error)
