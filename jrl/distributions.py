"""Drawing actions. Continuous ones live in -1..1 here, and `from_unit` scales them to a box."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.masks import mask_logits, masked_argmax
from jrl.spaces import Box

__all__ = [
    "add_noise",
    "categorical_entropy",
    "from_unit",
    "gaussian_log_prob",
    "gumbel_softmax",
    "sample_categorical",
    "squashed_gaussian",
    "to_unit",
]


def from_unit(action: Array, box: Box) -> Array:
    """Map `[..., *box.shape]` from -1..1 to the bounds of `box`."""
    low, high = (jnp.broadcast_to(bound, action.shape) for bound in (box.low, box.high))
    return jnp.clip((high + low) / 2 + action * (high - low) / 2, low, high)


def to_unit(action: Array, box: Box) -> Array:
    """Undo `from_unit`. A dimension whose bounds are equal maps to 0."""
    low, high = (jnp.broadcast_to(bound, action.shape) for bound in (box.low, box.high))
    return (2 * action - high - low) / jnp.where(high > low, high - low, 1)


def add_noise(key: Array, action: Array, scale: ArrayLike, limit: ArrayLike = jnp.inf) -> Array:
    """Add Gaussian noise, clipped at `limit`, to each element of `action`, and stay in -1..1."""
    noise = scale * jax.random.normal(key, action.shape, action.dtype)
    return jnp.clip(action + jnp.clip(noise, jnp.negative(limit), limit), -1, 1)


def gaussian_log_prob(action: Array, mean: Array, log_std: Array) -> Array:
    """Return the log density `[...]` of `action` `[..., width]` under a diagonal Gaussian."""
    z = (action - mean) * jnp.exp(-log_std)
    return jnp.sum(-0.5 * z**2 - log_std - 0.5 * jnp.log(2 * jnp.pi), axis=-1)


def squashed_gaussian(key: Array, mean: Array, log_std: Array) -> tuple[Array, Array]:
    """Return a differentiable `tanh(Gaussian)` sample `[..., width]` and its log_prob `[...]`."""
    raw = mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape, mean.dtype)
    # log(1 - tanh(x) ** 2), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (jnp.log(2) - raw - jax.nn.softplus(-2 * raw))
    return jnp.tanh(raw), gaussian_log_prob(raw, mean, log_std) - log_slope.sum(axis=-1)


def sample_categorical(key: Array, logits: Array, mask: Array | None = None) -> Array:
    """Draw an allowed index `[...]` at the rates `softmax(logits)`."""
    return masked_argmax(logits + jax.random.gumbel(key, logits.shape, logits.dtype), mask)


def categorical_entropy(logits: Array, mask: Array | None = None) -> Array:
    """Return the entropy `[...]` of `softmax(logits)` over the allowed actions."""
    log_probs = jax.nn.log_softmax(mask_logits(logits, mask))
    probs = jnp.exp(log_probs)
    return -jnp.sum(probs * jnp.where(probs > 0, log_probs, 0), axis=-1)


def gumbel_softmax(key: Array, logits: Array, mask: Array | None = None) -> Array:
    """Draw an allowed one-hot action `[..., actions]`, with the gradient of its relaxation."""
    noisy = mask_logits(logits + jax.random.gumbel(key, logits.shape, logits.dtype), mask)
    soft = jax.nn.softmax(noisy)
    hard = jax.nn.one_hot(noisy.argmax(axis=-1), logits.shape[-1], dtype=logits.dtype)
    return hard + (soft - jax.lax.stop_gradient(soft))
