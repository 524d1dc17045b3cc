"""Transposed convolutions, from features to channels-last images."""

import math

import flax.linen as nn
from jax import Array

from jrl.networks.activations import Activation, activate
from jrl.networks.cnn import Filters, layer_inits
from jrl.networks.config import Dims, ModelConfig
from jrl.networks.dense import LAYERNORM_EPSILON
from jrl.networks.initializers import InitializerArguments, InitializerName
from jrl.networks.linear import LayerNorm
from jrl.settings import setting


class CNNTransposeHeadConfig(ModelConfig):
    """Transposed convolutions from `[..., input_dims[0]]` to images `[..., *output_dims]`."""

    initial_image_dims: Dims = setting((4, 4, 96), "The image that a dense layer makes first.")
    initial_dense_weights_initializer: InitializerName = setting(None, "For that layer's kernel.")
    initial_dense_weights_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    initial_dense_bias_initializer: InitializerName = setting(None, "For that layer's bias.")
    initial_dense_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    cnn_transpose_filter_specifiers: Filters = setting(
        ((48, (4, 4), (2, 2)), (24, (4, 4), (2, 2)), (3, (4, 4), (2, 2))),
        "Each layer's [channels, kernel, stride].",
    )
    cnn_transpose_use_bias: bool = setting(True, "Give the transposed layers biases.")
    cnn_transpose_activation: Activation = setting("relu", "Activation of all but the last layer.")
    cnn_transpose_use_layernorm: bool = setting(False, "LayerNorm before each of those.")
    cnn_transpose_kernel_initializer: InitializerName = setting(None, "For the kernels.")
    cnn_transpose_kernel_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    cnn_transpose_bias_initializer: InitializerName = setting(None, "For the biases.")
    cnn_transpose_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")

    def validate(self) -> None:
        self._check_rank(1)
        layer_inits(self, "initial_dense_weights", "initial_dense_bias")
        layer_inits(self, "cnn_transpose_kernel", "cnn_transpose_bias")
        if len(self.initial_image_dims) != 3:
            raise ValueError(
                "initial_image_dims must be [height, width, channels], "
                f"not {self.initial_image_dims}."
            )
        if any(len(entry) > 3 for entry in self.cnn_transpose_filter_specifiers):
            raise ValueError(
                "cnn_transpose_filter_specifiers takes no padding: each layer multiplies the "
                "image's size by its stride."
            )

    @property
    def output_dims(self) -> tuple[int, ...]:
        height, width, channels = self.initial_image_dims
        for entry in self.cnn_transpose_filter_specifiers:
            height, width, channels = height * entry[2][0], width * entry[2][1], entry[0]
        return height, width, channels

    def build(self, name: str | None = None) -> nn.Module:
        return CNNTranspose(self, name=name)


class CNNTranspose(nn.Module):
    """The module that `CNNTransposeHeadConfig` builds."""

    config: CNNTransposeHeadConfig

    @nn.compact
    def __call__(self, x: Array) -> Array:
        config, x = self.config, self.config._checked(x)
        inits = layer_inits(config, "initial_dense_weights", "initial_dense_bias")
        x = nn.Dense(math.prod(config.initial_image_dims), **inits, name="initial")(x)
        x = x.reshape(*x.shape[:-1], *config.initial_image_dims)
        inits = layer_inits(config, "cnn_transpose_kernel", "cnn_transpose_bias")
        for index, entry in enumerate(config.cnn_transpose_filter_specifiers):
            name, use_bias = f"conv_{index}", config.cnn_transpose_use_bias
            x = nn.ConvTranspose(*entry, "SAME", use_bias=use_bias, **inits, name=name)(x)
            if index + 1 == len(config.cnn_transpose_filter_specifiers):
                break
            if config.cnn_transpose_use_layernorm:
                x = LayerNorm(LAYERNORM_EPSILON, name=f"{name}_norm")(x)
            x = activate(config.cnn_transpose_activation, x)
        return x
