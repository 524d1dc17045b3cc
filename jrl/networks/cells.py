"""LSTM and GRU layers, with the equations and parameter counts of Flax's cells.

Unlike those cells they can drop their biases, and they project all time steps' inputs in one
matrix product before the scan.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from jrl.kernel.layers import dense

Carry = dict[str, Array]

CARRY_KEYS = {"lstm": ("c", "h"), "gru": ("h",)}
_GATES = {"lstm": 4, "gru": 3}


class RecurrentLayer(nn.Module):
    """From `[time, batch, features]` to `[time, batch, width]`, with carries `[batch, width]`.

    The gates lie side by side: input, forget, cell and output, or reset, update and new.
    """

    kind: str
    width: int
    use_bias: bool
    kernel_init: Initializer
    bias_init: Initializer

    @nn.compact
    def __call__(self, x: Array, carry: Carry, starts: Array) -> tuple[Array, Carry]:
        gates = _GATES[self.kind] * self.width
        inputs = self.param("input_kernel", self.kernel_init, (x.shape[-1], gates), jnp.float32)
        kernel = self.param("hidden_kernel", self.kernel_init, (self.width, gates), jnp.float32)
        x = dense([x], inputs, self._bias("bias", gates)[0])
        hidden_bias = self._bias("hidden_bias", self.width) if self.kind == "gru" else None

        def step(carry: Carry, inputs: tuple[Array, Array]) -> tuple[Carry, Array]:
            x, start = inputs
            carry = {key: jnp.where(start[:, None], 0, value) for key, value in carry.items()}
            hidden = dense([carry["h"]], kernel)
            if hidden_bias is None:
                carry = _lstm(x + hidden, carry["c"])
            else:
                carry = _gru(x, hidden, hidden_bias, carry["h"])
            return carry, carry["h"]

        carry, outputs = jax.lax.scan(
            step, jax.tree.map(lambda c: c.astype(x.dtype), carry), (x, starts)
        )
        return outputs, carry

    def _bias(self, name: str, width: int) -> Array:
        if not self.use_bias:
            return jnp.zeros((1, width), jnp.float32)
        return self.param(name, self.bias_init, (width,), jnp.float32)[None]


def _lstm(gates: Array, cell: Array) -> Carry:
    write, keep, new, read = jnp.split(gates, 4, axis=-1)
    cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * jnp.tanh(new)
    return {"c": cell, "h": nn.sigmoid(read) * jnp.tanh(cell)}


def _gru(x: Array, hidden: Array, hidden_bias: Array, old: Array) -> Carry:
    x_reset, x_keep, x_new = jnp.split(x, 3, axis=-1)
    h_reset, h_keep, h_new = jnp.split(hidden, 3, axis=-1)
    new = jnp.tanh(x_new + nn.sigmoid(x_reset + h_reset) * (h_new + hidden_bias))
    keep = nn.sigmoid(x_keep + h_keep)
    return {"h": keep * old + (1 - keep) * new}
