"""What each of the kernel's layers computes, in plain JAX.

These run wherever the kernel cannot, and give its forward-mode and higher derivatives.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array

# In the order of `Activation` in routines.h.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": jax.nn.identity,
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "tanh": jnp.tanh,
}


class Window(NamedTuple):
    """A convolution's image, patch, stride, leading padding and output, as in layers.h."""

    height: int
    width: int
    channels: int
    tall: int
    wide: int
    down: int
    across: int
    top: int
    left: int
    rows: int
    columns: int


class Layer(NamedTuple):
    """A function of three stacks of matrices, `[..., rows, columns]`, whose leading axes broadcast.

    | kind | x | weights | bias |
    |---|---|---|---|
    | dense | `[rows, inputs]` | `[inputs, outputs]` | `[1 or rows, outputs]` |
    | norm | `[rows, width]` | `[1, width]` | `[1, width]` |
    | convolution | `[images, values]` | `[values of a patch, outputs]` | `[1, outputs]` |
    """

    kind: Literal["dense", "norm", "convolution"]
    activation: str
    precision: str | None = None
    epsilon: float = 0.0
    window: Window | None = None

    def __call__(self, x: Array, weights: Array, bias: Array) -> Array:
        if self.kind == "dense":
            y = jnp.matmul(x, weights, precision=self.precision) + bias
        elif self.kind == "norm":
            mean = x.mean(-1, keepdims=True)
            variance = jnp.maximum(0, jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean))
            y = (x - mean) * (jax.lax.rsqrt(variance + self.epsilon) * weights) + bias
        else:
            one = partial(_convolve, cast(Window, self.window))
            y = jnp.vectorize(one, signature="(n,i),(k,o),(b,o)->(n,m)")(x, weights, bias)
        return ACTIVATIONS[self.activation](y)

    def width(self, outputs: int) -> int:
        """Return the columns of the result, given those of the weights."""
        return outputs if self.window is None else self.window.rows * self.window.columns * outputs


def _convolve(w: Window, x: Array, weights: Array, bias: Array) -> Array:
    below = (w.rows - 1) * w.down + w.tall - w.height - w.top
    right = (w.columns - 1) * w.across + w.wide - w.width - w.left
    y = jax.lax.conv_general_dilated(
        x.reshape(-1, w.height, w.width, w.channels),
        weights.reshape(w.tall, w.wide, w.channels, -1),
        (w.down, w.across),
        ((w.top, max(0, below)), (w.left, max(0, right))),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return (y + bias[None, None]).reshape(len(x), -1)
