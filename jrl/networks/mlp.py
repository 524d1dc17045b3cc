"""Multi-layer perceptrons."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.networks.dense import DenseConfig
from jrl.settings import Limit, setting


class MLPConfig(DenseConfig):
    """The fields that the three MLP configs share."""

    hidden_layer_use_layernorm: bool = setting(False, "LayerNorm before each hidden activation.")
    output_layer_use_layernorm: bool = setting(False, "LayerNorm before the output activation.")
    clip_log_std: bool = setting(False, "Clip the second half of the output.")
    log_std_clip_param: Limit = setting(20.0, "The bound of that clip, on both sides of zero.")

    def validate(self) -> None:
        self._check_rank(1)
        if not self._layers():
            raise ValueError("hidden_layer_dims is empty and output_layer_dim is None: no layers.")
        if self.clip_log_std:
            self._check_even("clip_log_std")

    @property
    def output_dims(self) -> tuple[int, ...]:
        return (self.output_layer_dim or self.hidden_layer_dims[-1],)

    def _check_even(self, reason: str) -> None:
        if self.output_dims[0] % 2:
            field = "output_layer_dim" if self.output_layer_dim else "the last of hidden_layer_dims"
            raise ValueError(
                f"{reason} splits the output into means and log standard deviations, so {field} "
                f"must be even, not {self.output_dims[0]}."
            )


class MLPEncoderConfig(MLPConfig):
    """Dense layers from `[..., input_dims[0]]` to features `[..., output_dims[0]]`."""

    def build(self, name: str | None = None) -> nn.Module:
        return MLP(self, name=name)


class MLPHeadConfig(MLPConfig):
    """Dense layers from features `[..., input_dims[0]]` to `[..., output_dims[0]]`."""

    def build(self, name: str | None = None) -> nn.Module:
        return MLP(self, name=name)


class FreeLogStdMLPHeadConfig(MLPConfig):
    """An MLP for the means, joined with free log standard deviations: `[..., output_dims[0]]`."""

    def validate(self) -> None:
        super().validate()
        self._check_even(type(self).__name__)

    def build(self, name: str | None = None) -> nn.Module:
        return MLP(self, free_log_std=True, name=name)


class MLP(nn.Module):
    """The module that the MLP configs build."""

    config: MLPConfig
    free_log_std: bool = False

    @nn.compact
    def __call__(self, *parts: Array, dropout: Any = None) -> Array:
        """Several inputs count as one, joined along the last axis."""
        parts, (*layers, last) = tuple(map(jnp.asarray, parts)), self.config._layers()
        self.config._checked(jnp.concatenate(parts, axis=-1))
        for layer in layers:
            parts = (layer(*parts, dropout=dropout),)
        if self.free_log_std:
            x = with_free_log_std(self, last._replace(width=last.width // 2)(*parts))
        else:
            x = last(*parts, dropout=dropout)
        if self.config.clip_log_std:
            mean, log_std = jnp.split(x, 2, axis=-1)
            bound = self.config.log_std_clip_param
            x = jnp.concatenate([mean, jnp.clip(log_std, -bound, bound)], axis=-1)
        return x


def with_free_log_std(
    module: nn.Module, mean: Array, width: int | None = None, start: Any = None
) -> Array:
    """Append the param `log_std` of `module`, of `width` or as wide as `mean`, to each row."""
    shape = *mean.shape[:-1], width or mean.shape[-1]
    init = nn.initializers.zeros if start is None else nn.initializers.constant(start)
    log_std = module.param("log_std", init, shape[-1:], jnp.float32)
    return jnp.concatenate([mean, jnp.broadcast_to(log_std, shape)], axis=-1)
