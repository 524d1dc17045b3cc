"""The head of generalised state-dependent exploration, gSDE (Raffin et al., 2021).

The noise on an action is `features @ weights`, for Gaussian weights with learned deviations. For
one state that is again a Gaussian, so only acting needs to know of the weights.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

_LEAST_VARIANCE = 1e-6
# Before `tanh`, a larger mean would leave the noise no effect.
_LARGEST_MEAN = 2.0


class Loaded(NamedTuple):
    """A policy's outputs, and the deviation `[..., features, width]` that each feature brings."""

    outputs: Array
    loadings: Array

    def shifted(self, weights: Array) -> Array:
        """Return the outputs with the noise of these standard normal `weights` in their means."""
        noise = (self.loadings * weights).sum(axis=-2)
        return self.outputs + jnp.concatenate([noise, jnp.zeros_like(noise)], axis=-1)


def with_sde(
    network: nn.Module, features: Array, mean: Array, log_std_init: Any, squashed: bool
) -> Array | Loaded:
    """Append the log deviations to `mean`. With a random stream `"noise"`, return `Loaded`.

    For a policy that is `squashed` by `tanh`, the means are bounded, the noise trains the features
    too, and a deviation above 1 grows only logarithmically.
    """
    if log_std_init is None:
        log_std_init = -3.0 if squashed else 0.0
    shape, start = (features.shape[-1], mean.shape[-1]), nn.initializers.constant(log_std_init)
    log_std, features = network.param("log_std", start, shape, jnp.float32), jnp.float32(features)
    if squashed:
        std = jnp.where(log_std > 0, 1 + jnp.log1p(jnp.abs(log_std)), jnp.exp(log_std))
        mean = jnp.clip(mean, -_LARGEST_MEAN, _LARGEST_MEAN)
    else:
        std, features = jnp.exp(log_std), jax.lax.stop_gradient(features)
    variance = jnp.matmul(features**2, std**2, precision="highest") + _LEAST_VARIANCE
    outputs = jnp.concatenate([mean, jnp.log(variance) / 2], axis=-1)
    if not network.has_rng("noise"):
        return outputs
    return Loaded(outputs, jnp.einsum("...f,fa->...fa", features, std, precision="highest"))
