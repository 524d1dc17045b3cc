"""The linear map behind every dense layer."""

import itertools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from jrl.networks.initializers import DEFAULT_KERNEL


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
        y, *rest = map(jnp.matmul, cast, jnp.split(kernel, cuts))
        if self.use_bias:
            bias = self.param("bias", self.bias_init, (self.features,), jnp.float32)
            y += jnp.broadcast_to(bias, y.shape)
        return sum(rest, y)
