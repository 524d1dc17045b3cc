"""One convolution: its description, and the layer."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn.initializers import Initializer

from jrl.core.inputs import as_int, match_name
from jrl.kernel.layers import convolve
from jrl.networks.activations import Activation, ending_in


class Filter(NamedTuple):
    """A cleaned entry of `cnn_filter_specifiers`."""

    channels: int
    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: str = "same"

    def output_size(self, size: Iterable[int]) -> tuple[int, ...]:
        """Return the height and width after this filter, which are below 1 if it does not fit."""
        reach = self.kernel if self.padding == "valid" else (1, 1)
        return tuple((n - k) // s + 1 for n, k, s in zip(size, reach, self.stride, strict=True))


def as_filters(value: Any, field: str) -> tuple[tuple[Any, ...], ...]:
    """Return `((channels, (k0, k1), (s0, s1)[, padding]), ...)`."""

    def pair(item: Any, name: str) -> tuple[int, ...]:
        if np.shape(item) not in ((), (2,)):
            raise ValueError(f"A {name} in {field} must be one number or two, not {item!r}.")
        return tuple(
            as_int(n, f"A {name} in {field}", 1) for n in np.broadcast_to(item, 2).tolist()
        )

    def entry(item: Any) -> tuple[Any, ...]:
        if not isinstance(item, list | tuple | np.ndarray) or len(item) not in (3, 4):
            raise ValueError(f"{field} must hold [channels, kernel, stride] lists, not {item!r}.")
        padding = (match_name(name, ("same", "valid"), f"padding in {field}") for name in item[3:])
        channels = as_int(item[0], f"The channels in {field}", minimum=1)
        return channels, pair(item[1], "kernel"), pair(item[2], "stride"), *padding

    if not isinstance(value, list | tuple | np.ndarray) or len(value) == 0:
        raise ValueError(f"{field} must be a list of one or more filters, not {value!r}.")
    return tuple(map(entry, value))


class Conv(nn.Module):
    """`nn.Conv` with the same params and values."""

    filter: Filter
    use_bias: bool
    kernel_init: Initializer
    bias_init: Initializer
    dtype: Any = None

    @nn.compact
    def __call__(self, x: Array, activation: Activation = "linear") -> Array:
        channels, patch, stride, padding = self.filter
        shape, bias = (*patch, x.shape[-1], channels), None
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        if self.use_bias:
            bias = self.param("bias", self.bias_init, shape[-1:], jnp.float32)
        x, kernel = nn.dtypes.promote_dtype(x, kernel, dtype=self.dtype)
        images, size = x.reshape(-1, *x.shape[-3:]), self.filter.output_size(x.shape[-3:-1])

        def layer(activation: str) -> Array:
            y = convolve(images, kernel, bias, stride, padding, activation)
            return y.reshape(*x.shape[:-3], *size, channels)

        return ending_in(activation, layer)
