"""Targets and losses for distributions of returns."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array


def categorical_target(reward: Array, discount: Array, next_probs: Array, atoms: Array) -> Array:
    """Return C51's target `[batch, atoms]` (Bellemare et al., 2017), with no gradient.

    It is the distribution of `reward + discount * atoms` under `next_probs` `[batch, atoms]`,
    with each mass split between its two neighbours among the evenly spaced `atoms`.
    """
    chex.assert_shape([reward, discount], next_probs.shape[:1])
    chex.assert_shape(atoms, next_probs.shape[1:])
    moved = jnp.clip(reward[:, None] + discount[:, None] * atoms[None], atoms[0], atoms[-1])
    position = (moved - atoms[0]) * ((len(atoms) - 1) / (atoms[-1] - atoms[0]))
    # Rounding down and up instead would lose the mass that lands exactly on an atom.
    share = jnp.maximum(1 - jnp.abs(position[:, :, None] - jnp.arange(len(atoms))[None, None]), 0)
    return jax.lax.stop_gradient((next_probs[:, :, None] * share).sum(axis=1))


def histogram_target(target: Array, atoms: Array) -> Array:
    """Return `[batch, atoms]`: a Gaussian around each target, for `categorical_loss`.

    Its deviation is three quarters of the atoms' even spacing (Farebrother et al., 2024). Its mean
    is the target, if that lies three atoms or more from the ends.
    """
    chex.assert_rank([target, atoms], 1)
    distance = (atoms[None] - target[:, None]) / (0.75 * (atoms[1] - atoms[0]))
    return jax.lax.stop_gradient(jax.nn.softmax(-0.5 * distance**2))


def categorical_loss(logits: Array, target: Array) -> Array:
    """Return the KL divergence `[batch]` of `softmax(logits)` from `target`, `[batch, atoms]`."""
    chex.assert_equal_shape([logits, target])
    return optax.kl_divergence(jax.nn.log_softmax(logits), target)


def quantile_loss(quantiles: Array, target: Array) -> Array:
    """Return QR-DQN's Huber quantile loss `[batch]` (Dabney et al., 2018).

    `quantiles` `[batch, n]` estimate the levels `(i + 0.5) / n` of the samples `target`
    `[batch, m]`. The loss is summed over quantiles and averaged over samples.
    """
    chex.assert_equal_shape_prefix([quantiles, target], 1)
    error = jax.lax.stop_gradient(target)[:, :, None] - quantiles[:, None, :]
    levels = (jnp.arange(quantiles.shape[1], dtype=error.dtype) + 0.5) / quantiles.shape[1]
    weight = jnp.abs(levels[None, None] - (error < 0))
    return (weight * optax.huber_loss(error)).mean(axis=1).sum(axis=1)
