"""Dense layers, LayerNorm and convolutions: by the kernel where it serves, and else by XLA."""

import itertools
import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.kernel.choice import serving, status
from jrl.kernel.formulas import ACTIVATIONS, Layer, Window
from jrl.kernel.passes import Pass
from jrl.kernel.patches import convolve_by_xla
from jrl.kernel.products import product_of_parts

# Parts of up to this width in all are cheaper to join than to multiply one by one.
_JOINED = 32
# From this many weights on, XLA's own product is as fast on one core, and faster on several.
_LARGE = 2**18


def dense(
    parts: Sequence[Array],
    kernel: Array,
    bias: Array | None = None,
    activation: str = "linear",
    precision: str | None = None,
) -> Array:
    """Return `activation(x @ kernel + bias)`, where `x` is the `parts` `[..., width]` joined.

    Wide parts have a product each. Under `vmap` over the last, as when each actor tries its action
    in the critic, the others' products are then computed once.
    """

    def by_xla(parts: Sequence[Array], kernel: Array, bias: Array | None) -> Array:
        return _finished(product_of_parts(parts, kernel, precision), bias, activation)

    def by_kernel(parts: Sequence[Array], kernel: Array, bias: Array | None) -> Array:
        *cuts, _ = itertools.accumulate(part.shape[-1] for part in parts)
        y = _row(bias, kernel.shape[1])
        for index, weights in enumerate(jnp.split(kernel, cuts) if cuts else [kernel]):
            layer = Layer("dense", activation if index == len(cuts) else "linear", precision)
            y = _apply(layer, parts[index].reshape(-1, len(weights)), weights, y)
        return y.reshape(*parts[0].shape[:-1], kernel.shape[1])

    if not serving(*parts, kernel, bias) or kernel.size >= _LARGE:
        return by_xla(parts, kernel, bias)
    if len(parts) == 1 or len(kernel) <= _JOINED:
        return by_kernel([jnp.concatenate(parts, axis=-1)], kernel, bias)
    # An accelerator would rather have them joined, also in a program that a CPU traces for it.
    return jax.lax.platform_dependent(parts, kernel, bias, cpu=by_kernel, default=by_xla)


def layer_norm(x: Array, scale: Array, bias: Array, epsilon: float, activation: str) -> Array:
    """Return the activation of Flax's LayerNorm over the last axis."""
    layer, rows = Layer("norm", activation, epsilon=epsilon), x.reshape(-1, x.shape[-1])
    rows = rows.astype(jnp.promote_types(x.dtype, scale.dtype))
    way = partial(_apply, layer) if serving(rows, scale, bias) else layer
    return way(rows, scale[None], bias[None]).reshape(x.shape)


def convolve(
    images: Array,
    kernel: Array,
    bias: Array | None,
    stride: tuple[int, int],
    padding: str,
    activation: str,
) -> Array:
    """Convolve `[batch, height, width, channels]`, and return a row for each image."""
    size, (*patch, _, outputs) = images.shape[1:3], kernel.shape
    rows = images.reshape(len(images), math.prod(images.shape[1:]))
    matrix = kernel.reshape(-1, outputs)
    if padding == "valid" and size == tuple(patch):
        return dense([rows], matrix, bias, activation)
    before, after = np.transpose(jax.lax.padtype_to_pads(size, patch, stride, padding))
    ends = (before + size + after - patch) // stride + 1
    window = Window(*map(int, (*images.shape[1:], *patch, *stride, *before, *ends)))
    layer = Layer("convolution", activation, window=window)
    if serving(images, kernel, bias):
        return _apply(layer, rows, matrix, _row(bias, outputs))
    # With a row for each image, XLA's loop over the bias and the activation is vectorised.
    y = convolve_by_xla(images, kernel, stride, padding).reshape(len(images), layer.width(outputs))
    return _finished(y, None if bias is None else jnp.tile(bias, layer.width(1)), activation)


def _apply(layer: Layer, x: Array, weights: Array, bias: Array) -> Array:
    return Pass(str(status().instructions), layer)(x, weights, bias)[0]


def _row(bias: Array | None, width: int) -> Array:
    return jnp.zeros((1, width), jnp.float32) if bias is None else bias[None]


def _finished(y: Array, bias: Array | None, activation: str) -> Array:
    return ACTIVATIONS[activation](y if bias is None else y + jnp.broadcast_to(bias, y.shape))
