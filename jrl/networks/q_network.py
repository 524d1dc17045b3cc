"""The network of the Q-learning family."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.kernel.layers import dense
from jrl.networks.initializers import DEFAULT_KERNEL
from jrl.networks.linear import Linear, precision_of
from jrl.networks.memory import OnEncoder, then

NOISE_SCALE = 0.5


class NoisyDense(nn.Module):
    """A dense layer with learned, factorised Gaussian noise (Fortunato et al., 2018).

    It maps `[..., inputs]` to `[..., features]`. The noise is drawn from `rngs={"noise": key}`,
    and without that the layer uses its mean weights.
    """

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        inputs = x.shape[-1]
        shape, scale = (inputs, self.features), nn.initializers.constant(NOISE_SCALE / inputs**0.5)
        kernel = self.param("kernel", DEFAULT_KERNEL, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape[1:], jnp.float32)
        kernel_scale = self.param("kernel_scale", scale, shape, jnp.float32)
        bias_scale = self.param("bias_scale", scale, shape[1:], jnp.float32)
        if self.has_rng("noise"):
            noise = jax.random.normal(self.make_rng("noise"), (sum(shape),), jnp.float32)
            rows, columns = jnp.split(jnp.sign(noise) * jnp.sqrt(jnp.abs(noise)), [inputs])
            kernel += kernel_scale * jnp.outer(rows, columns)
            bias += bias_scale * columns
        return dense([x], kernel, bias, precision=precision_of(self))


class QNetwork(OnEncoder):
    """An encoder and a head, from observations to `[batch, actions]` or `[batch, actions, atoms]`.

    With a recurrent encoder it is recurrent too.
    """

    actions: int
    dueling: bool = False
    atoms: int | None = None
    noisy: bool = False
    head_dims: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, obs: Any, carry: Any = None, starts: Any = None) -> Any:
        return then(self.encoder, self._head, obs, carry, starts)

    @nn.nowrap
    def _head(self, features: Array) -> Array:
        q = self._stream("head", self.actions, features)
        if self.dueling:
            q += self._stream("value", 1, features) - q.mean(axis=features.ndim - 1, keepdims=True)
        return q

    @nn.nowrap
    def _stream(self, name: str, outputs: int, x: Array) -> Array:
        layer = NoisyDense if self.noisy else Linear
        for index, width in enumerate(self.head_dims):
            x = nn.relu(layer(width, name=f"{name}_hidden_{index}")(x))
        if self.atoms is None:
            return layer(outputs, name=name)(x)
        return layer(outputs * self.atoms, name=name)(x).reshape(*x.shape[:-1], outputs, self.atoms)
