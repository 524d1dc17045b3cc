"""SimBa's residual network (Lee et al., 2025)."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.networks.activations import Activation
from jrl.networks.config import ModelConfig
from jrl.networks.dense import DenseLayer
from jrl.networks.linear import LayerNorm
from jrl.settings import Size, setting


class ResidualEncoderConfig(ModelConfig):
    """A linear map, residual blocks that each begin with LayerNorm, and a last LayerNorm.

    It reads `[..., input_dims[0]]`. As a critic, it reads the state and the action together.
    """

    hidden_dim: Size = setting(128, "Width of the residual stream, and of the output.")
    num_blocks: Size = setting(1, "The number of residual blocks.")
    expansion: Size = setting(4, "How many times wider than the stream a block is inside.")
    activation: Activation = setting("relu", "Activation inside the blocks.")

    def validate(self) -> None:
        self._check_rank(1)

    @property
    def output_dims(self) -> tuple[int, ...]:
        return (self.hidden_dim,)

    def build(self, name: str | None = None) -> nn.Module:
        return Residual(self, name=name)


class Residual(nn.Module):
    """The module that `ResidualEncoderConfig` builds."""

    config: ResidualEncoderConfig

    @nn.compact
    def __call__(self, *parts: Array, dropout: Any = None) -> Array:
        """Several inputs count as one, joined along the last axis."""
        config, parts = self.config, tuple(map(jnp.asarray, parts))
        config._checked(jnp.concatenate(parts, axis=-1))
        width, he = config.hidden_dim, nn.initializers.he_normal()
        x = DenseLayer("embedding", width, kernel_init=nn.initializers.orthogonal())(*parts)
        for name in (f"block_{index}" for index in range(config.num_blocks)):
            up = DenseLayer(
                f"{name}_up", config.expansion * width, config.activation, kernel_init=he
            )
            down = DenseLayer(f"{name}_down", width, kernel_init=he)
            x += down(up(LayerNorm(name=f"{name}_norm")(x), dropout=dropout))
        return LayerNorm(name="norm")(x)
