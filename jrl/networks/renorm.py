"""Batch renormalisation (Ioffe, 2017), and the MLP that CrossQ builds from it."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.networks.config import Encoder
from jrl.networks.mlp import MLPConfig
from jrl.settings import Count

MOMENTUM, EPSILON = 0.99, 1e-3
# The most that the corrections may stretch a batch, and shift it in deviations.
MAX_STRETCH, MAX_SHIFT = 3.0, 5.0


class BatchRenorm(nn.Module):
    """Batch norm that, after `warmup` learning steps, corrects toward its running moments.

    Learning then sees nearly what acting sees, with the gradient of batch norm.
    """

    warmup: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape, x = x.shape, x.reshape(-1, x.shape[-1]).astype(jnp.float32)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape[-1], jnp.float32)
        var = self.variable("batch_stats", "var", jnp.ones, shape[-1], jnp.float32)
        steps = self.variable("batch_stats", "steps", jnp.zeros, (), jnp.int32)
        scale = self.param("scale", nn.initializers.ones, shape[-1], jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape[-1], jnp.float32)
        centre, gain = mean.value, jax.lax.rsqrt(var.value + EPSILON)
        if self.has_rng("dropout"):  # The network is learning: see `modes`.
            own_mean, own_var = x.mean(axis=0), x.var(axis=0)
            own_gain, warm = jax.lax.rsqrt(own_var + EPSILON), steps.value >= self.warmup
            stretch = jnp.where(warm, jnp.clip(gain / own_gain, 1 / MAX_STRETCH, MAX_STRETCH), 1)
            shift = jnp.where(warm, jnp.clip((own_mean - centre) * gain, -MAX_SHIFT, MAX_SHIFT), 0)
            centre, gain = own_mean, own_gain * jax.lax.stop_gradient(stretch)
            bias += scale * jax.lax.stop_gradient(shift)
            mean.value += (1 - MOMENTUM) * (own_mean - mean.value)
            var.value += (1 - MOMENTUM) * (own_var - var.value)
            steps.value = jnp.minimum(steps.value + 1, self.warmup)
        return ((x - centre[None]) * (gain * scale)[None] + bias[None]).reshape(shape)


def renormalized(encoder: Encoder, warmup: int) -> Encoder:
    """Return an MLP config with renormalised input and layers, and any other encoder as it is."""
    if not isinstance(encoder, MLPConfig):
        return encoder
    fields = {field.name: getattr(encoder, field.name) for field in dataclasses.fields(MLPConfig)}
    return _Config(**fields, warmup=warmup)


class _Config(MLPConfig):
    warmup: Count = 0

    def build(self, name: str | None = None) -> nn.Module:
        return _MLP(self, name=name)


class _MLP(nn.Module):
    config: _Config

    @nn.compact
    def __call__(self, *parts: Array, dropout: Any = None) -> Array:
        x = BatchRenorm(self.config.warmup, name="input_renorm")(jnp.concatenate(parts, axis=-1))
        for layer in self.config._layers():
            x = layer(x, dropout=dropout)
            x = BatchRenorm(self.config.warmup, name=f"{layer.name}_renorm")(x)
        return x
