"""Convolutions without the kernel.

A CPU multiplies patches by a matrix, and so does a GPU while they are few. That is several times
as fast as the backend's own convolution under `vmap` over seeds.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_PATCH_VALUES = 2**19
# A GPU holds all of a layer's patches at once, so it makes no more than these.
_GPU_VALUES = 2**24
Pair = tuple[int, int]


def convolve_by_xla(images: Array, kernel: Array, stride: Pair, padding: str) -> Array:
    """Convolve `[batch, height, width, channels]`, and return `[pixels, channels]`."""
    values = images.size * math.prod(kernel.shape[:2]) // math.prod(stride)
    ways = by_patches, by_slices if values <= _GPU_VALUES else native, native
    cpu, cuda, default = (partial(way, stride, padding) for way in ways)
    return jax.lax.platform_dependent(images, kernel, cpu=cpu, cuda=cuda, default=default)


def native(stride: Pair, padding: str, images: Array, kernel: Array) -> Array:
    layout = "NHWC", "HWIO", "NHWC"
    y = jax.lax.conv_general_dilated(images, kernel, stride, padding, dimension_numbers=layout)
    return y.reshape(-1, kernel.shape[-1])


def by_slices(stride: Pair, padding: str, images: Array, kernel: Array) -> Array:
    """Return what `native` does. The gradient of a gather would be summed in no fixed order."""
    patch, matrix = kernel.shape[:2], kernel.reshape(-1, kernel.shape[-1])
    pads = jax.lax.padtype_to_pads(images.shape[1:3], patch, stride, padding)
    images = jnp.pad(images, [(0, 0), *pads, (0, 0)])
    height, width = np.subtract(images.shape[1:3], patch) + 1
    shifted = [
        images[:, i : i + height : stride[0], j : j + width : stride[1]]
        for i, j in np.ndindex(patch)
    ]
    return jnp.concatenate(shifted, axis=-1).reshape(-1, len(matrix)) @ matrix


def by_patches(stride: Pair, padding: str, images: Array, kernel: Array) -> Array:
    """Return what `native` does, with no more patches at a time than a core's cache holds."""
    (*patch, channels, outputs), size = kernel.shape, images.shape[1:3]
    pads, matrix = (
        jax.lax.padtype_to_pads(size, patch, stride, padding),
        kernel.reshape(-1, outputs).T,
    )
    ends = (np.sum(pads, axis=1) + size - patch) // stride + 1
    corners = np.indices(ends).reshape(2, -1).T * (stride[0], stride[1] * channels)

    def product(images: Array) -> Array:
        images = jnp.pad(images, [(0, 0), *pads, (0, 0)])
        patches = jax.lax.gather(
            images.reshape(*images.shape[:2], images.shape[2] * channels),
            corners,
            jax.lax.GatherDimensionNumbers((0, 2, 3), (), (1, 2)),
            (len(images), patch[0], patch[1] * channels),
            mode="promise_in_bounds",
        )
        return jnp.einsum("pk,ck->pc", patches.reshape(-1, matrix.shape[1]), matrix)

    most = max(1, _PATCH_VALUES // (len(corners) * matrix.shape[1]))
    if len(images) <= most:
        return product(images)
    count = max(n for n in range(1, most + 1) if len(images) % n == 0)
    # The gradient cuts its patches again, which is quicker than reading them back from memory.
    pieces = images.reshape(-1, count, *images.shape[1:])
    return jax.lax.map(jax.checkpoint(product, prevent_cse=False), pieces).reshape(-1, outputs)
