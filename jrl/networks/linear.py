"""The linear map behind every dense layer."""

import itertools
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from jrl.networks.initializers import DEFAULT_KERNEL
from jrl.networks.products import product

# Few bits cannot tell the values of two actions apart, and these layers are cheap.
HEADS = ("head", "value", "policy", "output")
# On an accelerator, parts of up to this width in all are joined, which saves launches.
_JOINED = 128


class Linear(nn.Module):
    """`nn.Dense` with the same params, applied to `parts` `[..., width]` as if they were joined.

    Each part has a product of its own. Under `vmap` over one of them, as when each actor tries its
    action in the critic, the others' products are then computed once.
    """

    features: int
    use_bias: bool = True
    kernel_init: Initializer = DEFAULT_KERNEL
    bias_init: Initializer = nn.initializers.zeros
    dtype: Any = None

    @nn.compact
    def __call__(self, *parts: Array) -> Array:
        *cuts, inputs = itertools.accumulate(part.shape[-1] for part in parts)
        kernel = self.param("kernel", self.kernel_init, (inputs, self.features), jnp.float32)
        kernel, *cast = nn.dtypes.promote_dtype(kernel, *parts, dtype=self.dtype)
        multiply = partial(product, precision=precision_of(self))
        y = multiply(cast[0], kernel) if not cuts else _of_parts(multiply, cast, kernel, cuts)
        if self.use_bias:
            bias = self.param("bias", self.bias_init, (self.features,), jnp.float32)
            y += jnp.broadcast_to(bias, y.shape)
        return y


def precision_of(layer: nn.Module) -> str | None:
    """Return `"highest"` for a head. By default, a GPU or TPU rounds the factors of a product."""
    return "highest" if layer.name in HEADS else None


def _of_parts(multiply: Any, parts: list[Array], kernel: Array, cuts: list[int]) -> Array:
    def apart(parts: list[Array], kernel: Array) -> Array:
        first, *rest = map(multiply, parts, jnp.split(kernel, cuts))
        return sum(rest, first)

    def joined(parts: list[Array], kernel: Array) -> Array:
        return multiply(jnp.concatenate(parts, axis=-1), kernel)

    if len(kernel) > _JOINED:
        return apart(parts, kernel)
    return jax.lax.platform_dependent(parts, kernel, cpu=apart, default=joined)
