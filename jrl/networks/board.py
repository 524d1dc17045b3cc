"""A residual convolutional network for game boards."""

from typing import Any, Self

import flax.linen as nn
from jax import Array

from jrl.networks.config import ModelConfig
from jrl.networks.convolution import Conv, Filter
from jrl.networks.dense import DenseLayer
from jrl.networks.features import as_floats
from jrl.settings import Count, Size, setting
from jrl.spaces import Box


class BoardEncoderConfig(ModelConfig):
    """Residual blocks of 3 x 3 convolutions on `[..., height, width, planes]`, and a dense layer.

    Each block begins as the identity, so it learns with no normalisation (Zhang et al., 2019).
    """

    channels: Size = setting(16, "The width of the convolutions.")
    num_blocks: Count = setting(2, "The number of residual blocks, with two convolutions each.")
    output_dim: Size = setting(64, "Width of the dense layer.")

    def validate(self) -> None:
        self._check_rank(3)

    @property
    def output_dims(self) -> tuple[int, ...]:
        return (self.output_dim,)

    def build(self, name: str | None = None) -> nn.Module:
        return Board(self, name=name)

    def _fit(self, spaces: Any) -> Self:
        if not isinstance(spaces, Box) or len(spaces.shape) != 3:
            raise ValueError(
                f"BoardEncoderConfig reads [height, width, planes], but observes {spaces}. Use "
                "ResidualEncoderConfig for anything else."
            )
        return self._with_input(spaces.shape)

    def _as_input(self, spaces: Any, obs: Any) -> Any:
        return as_floats(spaces, obs)

    def _batch_shape(self, x: Any) -> tuple[int, ...]:
        return x.shape[:-3]


class Board(nn.Module):
    """The module that `BoardEncoderConfig` builds."""

    config: BoardEncoderConfig

    @nn.compact
    def __call__(self, x: Array) -> Array:
        config, he, zeros = self.config, nn.initializers.he_normal(), nn.initializers.zeros

        def conv(name: str, kernel_init: Any = he) -> Conv:
            return Conv(
                Filter(config.channels, (3, 3), (1, 1)), True, kernel_init, zeros, name=name
            )

        x = conv("stem")(config._checked(x), "relu")
        for name in (f"block_{index}" for index in range(config.num_blocks)):
            x = nn.relu(x + conv(f"{name}_out", zeros)(conv(f"{name}_in")(x, "relu")))
        flat = x.reshape(*x.shape[:-3], x.shape[-3] * x.shape[-2] * x.shape[-1])
        return DenseLayer("dense", config.output_dim, "relu", kernel_init=he)(flat)
