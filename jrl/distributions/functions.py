"""Drawing and scoring actions. Continuous ones live in -1..1 until `from_unit`."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.masks import mask_logits, masked_argmax
from jrl.spaces import Box
from jrl.spaces.definitions import UNBOUNDED, is_whole


def from_unit(action: Array, box: Box) -> Array:
    """Map `[..., *box.shape]` from -1..1 to `box`, and clip. An unbounded entry is not scaled.

    A box of integers gives each of them an equal share of the range.
    """
    low, high, middle, radius = _extent(box, action.shape)
    action = jnp.clip(middle + action * radius, low, high)
    return jnp.round(action).astype(box.dtype) if is_whole(box) else action


def to_unit(action: Array, box: Box) -> Array:
    """Undo `from_unit`. A dimension whose bounds are equal maps to 0."""
    _, _, middle, radius = _extent(box, action.shape)
    return (action - middle) / jnp.where(radius > 0, radius, 1)


def _extent(box: Box, shape: tuple[int, ...]) -> tuple[Array, Array, Array, Array]:
    low, high = (jnp.broadcast_to(bound, shape) for bound in (box.low, box.high))
    bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
    span = high - low + 1 if is_whole(box) else high - low
    return low, high, jnp.where(bounded, (high + low) / 2, 0), jnp.where(bounded, span / 2, 1)


def add_noise(key: Array, action: Array, scale: ArrayLike, limit: ArrayLike = jnp.inf) -> Array:
    """Add Gaussian noise, clipped at `limit`, to each element of `action`, and stay in -1..1."""
    noise = scale * jax.random.normal(key, action.shape, action.dtype)
    return jnp.clip(action + jnp.clip(noise, jnp.negative(limit), limit), -1, 1)


def gaussian_log_prob(action: Array, mean: Array, log_std: Array) -> Array:
    """Return the log density `[...]` of `action` `[..., width]` under a diagonal Gaussian."""
    z = (action - mean) * jnp.exp(-log_std)
    each = -0.5 * z**2 - log_std - 0.5 * jnp.log(2 * jnp.pi)
    # A CPU's reduction is slow over a short last axis, and a written-out sum fuses.
    if 1 < each.shape[-1] <= 8:
        return functools.reduce(jnp.add, (each[..., i] for i in range(each.shape[-1])))
    return each.sum(axis=-1)


def squashed_gaussian(key: Array, mean: Array, log_std: Array) -> tuple[Array, Array]:
    """Return a differentiable `tanh(Gaussian)` sample `[..., width]` and its log_prob `[...]`."""
    raw = mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape, mean.dtype)
    return jnp.tanh(raw), gaussian_log_prob(raw, mean, log_std) - log_slope(raw).sum(axis=-1)


def log_slope(x: Array) -> Array:
    """Return `log(1 - tanh(x) ** 2)`, in a form that stays finite where `tanh` rounds to 1."""
    return 2 * (jnp.log(2) - x - jax.nn.softplus(-2 * x))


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


def epsilon_greedy(key: Array, q: Array, epsilon: ArrayLike, mask: Array | None = None) -> Array:
    """Return the best allowed index `[batch]` of `q` `[batch, actions]`, or by chance any one."""
    # The best of random scores is a uniform choice among the allowed actions.
    noise = jax.random.uniform(key, (len(q), 1 + q.shape[1]), jnp.float32)
    return masked_argmax(jnp.where(noise[:, :1] < epsilon, noise[:, 1:], q), mask)
