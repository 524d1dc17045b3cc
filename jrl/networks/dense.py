"""Dense layers, and the fields that describe a stack of them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from jrl.networks.activations import Activation, activate
from jrl.networks.config import Dims, ModelConfig
from jrl.networks.initializers import (
    DEFAULT_KERNEL,
    InitializerArguments,
    InitializerName,
    initializer,
)
from jrl.networks.linear import LayerNorm, Linear
from jrl.settings import Size, setting

LAYERNORM_EPSILON = 1e-3


def finish_layer(
    linear: Callable[..., Array], name: str, use_layernorm: bool, activation: Activation
) -> Array:
    """Apply `linear(activation=...)` and what follows, inside a compact method of a Flax module."""
    if use_layernorm:
        return LayerNorm(LAYERNORM_EPSILON, name=f"{name}_norm")(linear(), activation)
    return linear(activation=activation)


class DenseLayer(NamedTuple):
    """One linear map, then an optional LayerNorm, then an activation."""

    name: str
    width: int
    activation: Any = "linear"
    use_bias: bool = True
    use_layernorm: bool = False
    kernel_init: Initializer = DEFAULT_KERNEL
    bias_init: Initializer = nn.initializers.zeros

    def __call__(self, *parts: Array, dropout: Any = None) -> Array:
        """Apply the layer to `parts` side by side, inside a compact method of a Flax module.

        `dropout`, which may be traced, is the share of the linear map's outputs that are zeroed.
        """
        linear = Linear(self.width, self.use_bias, self.kernel_init, self.bias_init, name=self.name)

        def dropped(activation: Activation = "linear") -> Array:
            x = linear(*parts)
            kept = jax.random.uniform(linear.make_rng("dropout"), x.shape, jnp.float32) >= dropout
            return activate(activation, jnp.where(kept, x / (1 - dropout), 0).astype(x.dtype))

        first = partial(linear.__call__, *parts) if dropout is None else dropped
        return finish_layer(first, self.name, self.use_layernorm, self.activation)


class DenseConfig(ModelConfig):
    """Hidden layers and an optional output layer."""

    hidden_layer_dims: Dims = setting((256, 256), "Width of each hidden layer.")
    hidden_layer_use_bias: bool = setting(True, "Give the hidden layers biases.")
    hidden_layer_activation: Activation = setting("relu", "Activation of the hidden layers.")
    hidden_layer_weights_initializer: InitializerName = setting(None, "For the hidden kernels.")
    hidden_layer_weights_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    hidden_layer_bias_initializer: InitializerName = setting(None, "For the hidden biases.")
    hidden_layer_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    output_layer_dim: Size | None = setting(None, "Width of the output layer, if there is one.")
    output_layer_use_bias: bool = setting(True, "Give the output layer a bias.")
    output_layer_activation: Activation = setting("linear", "Activation of the output layer.")
    output_layer_weights_initializer: InitializerName = setting(None, "For the output kernel.")
    output_layer_weights_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    output_layer_bias_initializer: InitializerName = setting(None, "For the output bias.")
    output_layer_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")

    def _layers(self) -> list[DenseLayer]:
        widths = enumerate(self.hidden_layer_dims)
        layers = [self._layer("hidden", f"hidden_{index}", width) for index, width in widths]
        if self.output_layer_dim is not None:
            layers.append(self._layer("output", "output", self.output_layer_dim))
        return layers

    def _layer(self, kind: str, name: str, width: int) -> DenseLayer:
        return DenseLayer(
            name,
            width,
            getattr(self, f"{kind}_layer_activation"),
            getattr(self, f"{kind}_layer_use_bias"),
            getattr(self, f"{kind}_layer_use_layernorm", False),
            initializer(self, f"{kind}_layer_weights_initializer", DEFAULT_KERNEL),
            initializer(self, f"{kind}_layer_bias_initializer", nn.initializers.zeros),
        )
