"""One convolution: its description, and the layer."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn.initializers import Initializer

from jrl.core.inputs import as_int, match_name

_PATCH_VALUES = 2**19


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
    """`nn.Conv` with the same params and values.

    An accelerator's own library convolves. A CPU multiplies patches by a matrix, which is faster
    there, and several times so under `vmap` over seeds.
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
        images, size = x.reshape(-1, *x.shape[-3:]), self.filter.output_size(x.shape[-3:-1])
        if self.filter.padding == "valid" and x.shape[-3:-1] == self.filter.kernel:
            y = images.reshape(-1, math.prod(shape[:3])) @ kernel.reshape(-1, shape[-1])
        else:
            ways = {
                "cpu": partial(by_patches, self.filter),
                "default": partial(native, self.filter),
            }
            y = jax.lax.platform_dependent(images, kernel, **ways)
        # With a row for each image, XLA's loop over the bias and the activation is vectorised.
        y = y.reshape(len(images), math.prod(size) * shape[-1])
        if self.use_bias:
            bias = self.param("bias", self.bias_init, shape[-1:], jnp.float32)
            y += jnp.tile(bias, math.prod(size))[None]
        return y.reshape(*x.shape[:-3], *size, shape[-1])


def native(filter: Filter, images: Array, kernel: Array) -> Array:
    """Convolve `[batch, height, width, channels]`, and return `[pixels, channels]`."""
    layout = "NHWC", "HWIO", "NHWC"
    y = jax.lax.conv_general_dilated(
        images, kernel, filter.stride, filter.padding, dimension_numbers=layout
    )
    return y.reshape(-1, filter.channels)


def by_patches(filter: Filter, images: Array, kernel: Array) -> Array:
    """Return what `native` does, with no more patches at a time than a core's cache holds."""
    matrix = kernel.reshape(-1, filter.channels).T

    def product(images: Array) -> Array:
        return jnp.einsum("pk,ck->pc", _patches(images, filter), matrix)

    each = math.prod(filter.output_size(images.shape[1:3])) * matrix.shape[1]
    size = max(1, _PATCH_VALUES // each)
    if len(images) <= size:
        return product(images)
    size = max(n for n in range(1, size + 1) if len(images) % n == 0)
    # The gradient cuts its patches again, which is quicker than reading them back from memory.
    pieces = images.reshape(-1, size, *images.shape[1:])
    y = jax.lax.map(jax.checkpoint(product, prevent_cse=False), pieces)
    return y.reshape(-1, filter.channels)


def _patches(images: Array, filter: Filter) -> Array:
    """Turn `[batch, height, width, channels]` into `[pixels, k0 * k1 * channels]`."""
    batch, height, width, channels = images.shape
    pads = jax.lax.padtype_to_pads((height, width), filter.kernel, filter.stride, filter.padding)
    images = jnp.pad(images, [(0, 0), *pads, (0, 0)])
    corners = np.indices(filter.output_size((height, width))).reshape(2, -1).T
    window = batch, filter.kernel[0], filter.kernel[1] * channels
    patches = jax.lax.gather(
        images.reshape(*images.shape[:2], images.shape[2] * channels),
        corners * (filter.stride[0], filter.stride[1] * channels),
        jax.lax.GatherDimensionNumbers((0, 2, 3), (), (1, 2)),
        window,
        mode="promise_in_bounds",
    )
    return patches.reshape(-1, window[1] * window[2])
