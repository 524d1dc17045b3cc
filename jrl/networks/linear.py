"""The linear map and the LayerNorm behind every dense layer."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from jrl.kernel.layers import dense, layer_norm
from jrl.networks.activations import Activation, ending_in
from jrl.networks.initializers import DEFAULT_KERNEL

# Few bits cannot tell the values of two actions apart, and these layers are cheap.
HEADS = ("head", "value", "policy", "output")


class Linear(nn.Module):
    """`nn.Dense` with the same params, applied to `parts` `[..., width]` as if they were joined."""

    features: int
    use_bias: bool = True
    kernel_init: Initializer = DEFAULT_KERNEL
    bias_init: Initializer = nn.initializers.zeros
    dtype: Any = None

    @nn.compact
    def __call__(self, *parts: Array, activation: Activation = "linear") -> Array:
        shape = sum(part.shape[-1] for part in parts), self.features
        kernel, bias = self.param("kernel", self.kernel_init, shape, jnp.float32), None
        if self.use_bias:
            bias = self.param("bias", self.bias_init, shape[1:], jnp.float32)
        kernel, *cast = nn.dtypes.promote_dtype(kernel, *parts, dtype=self.dtype)
        return ending_in(activation, lambda f: dense(cast, kernel, bias, f, precision_of(self)))


class LayerNorm(nn.Module):
    """`nn.LayerNorm` with the same params."""

    epsilon: float = 1e-6

    @nn.compact
    def __call__(self, x: Array, activation: Activation = "linear") -> Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:], jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:], jnp.float32)
        return ending_in(activation, lambda f: layer_norm(x, scale, bias, self.epsilon, f))


def precision_of(layer: nn.Module) -> str | None:
    """Return `"highest"` for a head. By default, a GPU or TPU rounds the factors of a product."""
    return "highest" if layer.name in HEADS else None
