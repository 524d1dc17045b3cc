"""Multi-layer perceptrons."""

from typing import Any, NamedTuple

import flax.linen as nn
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
from jrl.settings import Limit, Size, setting

LAYERNORM_EPSILON = 1e-3


class DenseLayer(NamedTuple):
    """One linear map, then an optional LayerNorm, then an activation."""

    name: str
    width: int
    use_bias: bool
    use_layernorm: bool
    activation: Any
    kernel_init: Initializer
    bias_init: Initializer

    def __call__(self, x: Array) -> Array:
        """Apply the layer, inside a compact method of a Flax module."""
        x = nn.Dense(
            self.width,
            self.use_bias,
            kernel_init=self.kernel_init,
            bias_init=self.bias_init,
            name=self.name,
        )(x)
        if self.use_layernorm:
            x = nn.LayerNorm(LAYERNORM_EPSILON, name=f"{self.name}_norm")(x)
        return activate(self.activation, x)


class MLPEncoderConfig(ModelConfig):
    """Dense layers from `[..., input_dims[0]]` to `[..., output_dims[0]]`."""

    hidden_layer_dims: Dims = setting((256, 256), "Width of each hidden layer.")
    hidden_layer_use_bias: bool = setting(True, "Give the hidden layers biases.")
    hidden_layer_activation: Activation = setting("relu", "Activation of the hidden layers.")
    hidden_layer_use_layernorm: bool = setting(False, "LayerNorm before each hidden activation.")
    hidden_layer_weights_initializer: InitializerName = setting(None, "For the hidden kernels.")
    hidden_layer_weights_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    hidden_layer_bias_initializer: InitializerName = setting(None, "For the hidden biases.")
    hidden_layer_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    output_layer_dim: Size | None = setting(None, "Width of the output layer, if there is one.")
    output_layer_use_bias: bool = setting(True, "Give the output layer a bias.")
    output_layer_activation: Activation = setting("linear", "Activation of the output layer.")
    output_layer_use_layernorm: bool = setting(False, "LayerNorm before the output activation.")
    output_layer_weights_initializer: InitializerName = setting(None, "For the output kernel.")
    output_layer_weights_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    output_layer_bias_initializer: InitializerName = setting(None, "For the output bias.")
    output_layer_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    clip_log_std: bool = setting(False, "Clip the second half of the output.")
    log_std_clip_param: Limit = setting(20.0, "The bound of that clip, on both sides of zero.")

    def validate(self) -> None:
        self.check_rank(1)
        if not self.layers():
            raise ValueError("hidden_layer_dims is empty and output_layer_dim is None: no layers.")
        if self.clip_log_std and self.output_dims[0] % 2:
            raise ValueError(f"clip_log_std needs an even output width, not {self.output_dims[0]}.")

    @property
    def output_dims(self) -> tuple[int, ...]:
        return (self.output_layer_dim or self.hidden_layer_dims[-1],)

    def build(self, name: str | None = None) -> nn.Module:
        return MLP(self, name=name)

    def layers(self) -> list[DenseLayer]:
        """Return the layers in order."""
        widths = enumerate(self.hidden_layer_dims)
        layers = [self._layer("hidden", f"hidden_{index}", width) for index, width in widths]
        if self.output_layer_dim is not None:
            layers.append(self._layer("output", "output", self.output_layer_dim))
        return layers

    def _layer(self, kind: str, name: str, width: int) -> DenseLayer:
        return DenseLayer(
            name,
            width,
            getattr(self, f"{kind}_layer_use_bias"),
            getattr(self, f"{kind}_layer_use_layernorm"),
            getattr(self, f"{kind}_layer_activation"),
            initializer(self, f"{kind}_layer_weights_initializer", DEFAULT_KERNEL),
            initializer(self, f"{kind}_layer_bias_initializer", nn.initializers.zeros),
        )


class MLP(nn.Module):
    """The module that `MLPEncoderConfig` builds."""

    config: MLPEncoderConfig

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = jnp.asarray(x)
        self.config.check_input(x)
        for layer in self.config.layers():
            x = layer(x)
        if self.config.clip_log_std:
            mean, log_std = jnp.split(x, 2, axis=-1)
            bound = self.config.log_std_clip_param
            x = jnp.concatenate([mean, jnp.clip(log_std, -bound, bound)], axis=-1)
        return x
