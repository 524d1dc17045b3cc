"""One convolution: its description, and the layer."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn.initializers import Initializer

from jrl.core.inputs import as_int, match_name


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
    """`nn.Conv` with the same params and values, computed as patches times a matrix.

    Under `vmap` over seeds, a convolution becomes a grouped one, which is several times slower.
    A matrix product only gains a batch axis.
    """

    filter: Filter
    use_bias: bool
    kernel_init: Initializer
    bias_init: Initializer
    dtype: Any = None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (*self.filter.kernel, x.shape[-1], self.filter.channels)
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        x, kernel = nn.dtypes.promote_dtype(x, kernel, dtype=self.dtype)
        patches = _patches(x, self.filter)
        y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, shape[-1])
        if self.use_bias:
            y += self.param("bias", self.bias_init, shape[-1:], jnp.float32)[None]
        return y.reshape(*patches.shape[:-1], shape[-1])


def _patches(x: Array, filter: Filter) -> Array:
    """Turn `[..., height, width, channels]` into `[..., rows, columns, k0 * k1 * channels]`."""
    if filter.padding == "valid" and x.shape[-3:-1] == filter.kernel:
        return x.reshape(*x.shape[:-3], 1, 1, -1)
    pads = jax.lax.padtype_to_pads(x.shape[-3:-1], filter.kernel, filter.stride, filter.padding)
    x = jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [*pads, (0, 0)])
    # One axis at a time takes k0 + k1 slices rather than k0 * k1.
    for axis in -2, -3:
        kernel, stride = filter.kernel[axis + 3], filter.stride[axis + 3]
        span = x.shape[axis] - kernel + 1
        shifts = [jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(kernel)]
        x = jnp.concatenate(shifts, axis=-1)
    return x
