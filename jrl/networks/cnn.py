"""Convolutional networks, from images to features. Images are channels-last."""

import math
from functools import partial
from typing import Annotated, Any, Self

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.networks.activations import Activation
from jrl.networks.config import ModelConfig
from jrl.networks.convolution import Conv, Filter, as_filters
from jrl.networks.dense import finish_layer
from jrl.networks.features import as_floats
from jrl.networks.initializers import (
    DEFAULT_KERNEL,
    InitializerArguments,
    InitializerName,
    initializer,
)
from jrl.settings import setting
from jrl.spaces import Box
from jrl.spaces.readings import channels_first, is_doubtful

Filters = Annotated[Any, as_filters]


class CNNEncoderConfig(ModelConfig):
    """Convolutions from images `[..., height, width, channels]` to `[..., *output_dims]`."""

    cnn_filter_specifiers: Filters = setting(
        ((16, (4, 4), (2, 2)), (32, (4, 4), (2, 2)), (64, (8, 8), (2, 2))),
        'Each layer\'s [channels, kernel, stride], and optionally "same" or "valid".',
    )
    cnn_use_bias: bool = setting(True, "Give the layers biases.")
    cnn_activation: Activation = setting("relu", "Activation of every layer.")
    cnn_use_layernorm: bool = setting(False, "LayerNorm over channels before each activation.")
    cnn_kernel_initializer: InitializerName = setting(None, "For the kernels.")
    cnn_kernel_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    cnn_bias_initializer: InitializerName = setting(None, "For the biases.")
    cnn_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    flatten_at_end: bool = setting(True, "Return a vector rather than an image.")

    def validate(self) -> None:
        self._check_rank(3)
        layer_inits(self, "cnn_kernel", "cnn_bias")
        if self.input_dims is not None:
            self._image_after(self.input_dims)

    @property
    def output_dims(self) -> tuple[int, ...]:
        if self.input_dims is None:
            raise ValueError("A CNN's output_dims follow from its input_dims, which are not set.")
        image = self._image_after(self.input_dims)
        return (math.prod(image),) if self.flatten_at_end else image

    def build(self, name: str | None = None) -> nn.Module:
        return CNN(self, name=name)

    def _image_after(self, image: tuple[int, ...]) -> tuple[int, ...]:
        if len(image) != 3:
            raise ValueError(f"A CNN reads [..., height, width, channels], not shape {image}.")
        for index, entry in enumerate(self.cnn_filter_specifiers):
            size = Filter(*entry).output_size(image[:2])
            if min(size) < 1:
                raise ValueError(
                    f"cnn_filter_specifiers[{index}] shrinks its image of {image[:2]} to nothing. "
                    f'Use a kernel smaller than {entry[1]}, or "same" padding.'
                )
            image = (*size, entry[0])
        return image

    def _fit(self, spaces: Any) -> Self:
        if not isinstance(spaces, Box) or len(spaces.shape) not in (2, 3):
            raise ValueError(
                f"CNNEncoderConfig needs images as its input_dims, but observes {spaces}. Use "
                "MLPEncoderConfig for vectors, or MultiStreamEncoderConfig for dicts."
            )
        moved = (*spaces.shape[1:], spaces.shape[0])
        if self.input_dims is None and is_doubtful(spaces):
            raise ValueError(
                f"A picture of {spaces.shape} may have {spaces.shape[0]} channels, first, or "
                f"{spaces.shape[-1]}, last. Give the env an attribute channels_first = True or "
                f"False, or the encoder its [height, width, channels]: CNNEncoderConfig(input_dims="
                f"{moved}) or CNNEncoderConfig(input_dims={spaces.shape})."
            )
        if self._moves_channels(spaces):
            return self._with_input(moved)
        return self._with_input((*spaces.shape, 1)[:3])

    def _as_input(self, spaces: Any, obs: Any) -> Any:
        image = as_floats(spaces, obs)
        if self._moves_channels(spaces):
            return jnp.moveaxis(image, -3, -1)
        return image if len(spaces.shape) == 3 else image[..., None]

    def _moves_channels(self, spaces: Box) -> bool:
        """`input_dims`, where they are given, say where the channels are."""
        if self.input_dims is None or len(spaces.shape) < 3:
            return channels_first(spaces)
        moved = (*spaces.shape[1:], spaces.shape[0])
        return self.input_dims == moved != spaces.shape

    def _batch_shape(self, x: Any) -> tuple[int, ...]:
        return jnp.shape(x)[:-3]


class CNN(nn.Module):
    """The module that `CNNEncoderConfig` builds."""

    config: CNNEncoderConfig

    @nn.compact
    def __call__(self, x: Array) -> Array:
        config, x = self.config, self.config._checked(x)
        config._image_after(x.shape[-3:])
        inits = layer_inits(config, "cnn_kernel", "cnn_bias")
        for index, entry in enumerate(config.cnn_filter_specifiers):
            name = f"conv_{index}"
            conv = Conv(Filter(*entry), config.cnn_use_bias, **inits, name=name)
            linear = partial(conv.__call__, x)
            x = finish_layer(linear, name, config.cnn_use_layernorm, config.cnn_activation)
        return x.reshape(*x.shape[:-3], math.prod(x.shape[-3:])) if config.flatten_at_end else x


def layer_inits(config: ModelConfig, kernel: str, bias: str) -> dict[str, Any]:
    """Return a Flax layer's initializers, from the config's fields with these prefixes."""
    return {
        "kernel_init": initializer(config, f"{kernel}_initializer", DEFAULT_KERNEL),
        "bias_init": initializer(config, f"{bias}_initializer", nn.initializers.zeros),
    }
