"""Encoders with memory."""

import math
from typing import Any, Literal, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import as_shape
from jrl.networks.cells import CARRY_KEYS, Carry, RecurrentLayer
from jrl.networks.config import Encoder, ModelConfig, as_input, build, fit
from jrl.networks.defaults import DEFAULT_MLP, default_encoder
from jrl.networks.initializers import InitializerArguments, InitializerName, initializer
from jrl.networks.memory import is_recurrent
from jrl.networks.modes import call
from jrl.settings import Size, setting


class RecurrentEncoderConfig(ModelConfig):
    """LSTM or GRU layers, called as `module(x, carry=None, starts=None)`.

    `x` is `[..., time, *input_dims]`, and the result is `([..., time, hidden_dim], carry)`. The
    carry holds `"h"`, and `"c"` for an LSTM, each `[..., num_layers, hidden_dim]`. It is zeroed
    before each step where `starts` `[..., time]` is true.
    """

    recurrent_layer_type: Literal["lstm", "gru"] = setting("lstm", "The kind of cell.")
    hidden_dim: Size = setting(64, "Width of each layer.")
    num_layers: Size = setting(1, "Layers, one on top of another.")
    batch_major: bool = setting(True, "If false, time is the first axis of x, starts and outputs.")
    use_bias: bool = setting(True, "Give the cells biases.")
    hidden_weights_initializer: InitializerName = setting(None, "For the kernels.")
    hidden_weights_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    hidden_bias_initializer: InitializerName = setting(None, "For the biases.")
    hidden_bias_initializer_config: InitializerArguments = setting(None, "Its arguments.")
    tokenizer_config: Encoder | None = setting(None, "An encoder applied at each step first.")

    def validate(self) -> None:
        self._inits()
        if self.tokenizer_config is None:
            self._check_rank(1)
        elif is_recurrent(self.tokenizer_config):
            raise ValueError("tokenizer_config cannot be recurrent itself. Raise num_layers.")
        elif self.input_dims is not None and isinstance(self.tokenizer_config, ModelConfig):
            self.tokenizer_config._with_input(self.input_dims)

    @property
    def output_dims(self) -> tuple[int, ...]:
        return (self.hidden_dim,)

    @property
    def recurrent(self) -> bool:
        return True

    def build(self, name: str | None = None) -> nn.Module:
        return Recurrent(self, name=name)

    def _inits(self) -> tuple[Any, Any]:
        return (
            initializer(self, "hidden_weights_initializer", nn.initializers.lecun_uniform()),
            initializer(self, "hidden_bias_initializer", nn.initializers.zeros),
        )

    def _fit(self, spaces: Any) -> Self:
        tokenizer = self.tokenizer_config or default_encoder(spaces)
        if self.tokenizer_config is None and tokenizer is DEFAULT_MLP:
            return super()._fit(spaces).replace(batch_major=True)
        return self.replace(tokenizer_config=fit(tokenizer, spaces), batch_major=True)

    def _as_input(self, spaces: Any, obs: Any) -> Any:
        return as_input(self.tokenizer_config or DEFAULT_MLP, spaces, obs)

    def _batch_shape(self, x: Any) -> tuple[int, ...]:
        """Here the leading axes include time."""
        if isinstance(self.tokenizer_config, nn.Module):
            return jax.tree.leaves(x)[0].shape[:2]
        return (self.tokenizer_config or DEFAULT_MLP)._batch_shape(x)


def memory_like(encoder: Encoder | None) -> RecurrentEncoderConfig | None:
    """Return the memory of `encoder`, if it has any, as a config for other inputs."""
    if isinstance(encoder, RecurrentEncoderConfig):
        return encoder.replace(input_dims=None, tokenizer_config=None)
    return RecurrentEncoderConfig() if is_recurrent(encoder) else None


class Recurrent(nn.Module):
    """The module that `RecurrentEncoderConfig` builds."""

    config: RecurrentEncoderConfig

    @nn.compact
    def __call__(self, x: Any, carry: Any = None, starts: Any = None) -> tuple[Array, Carry]:
        config = self.config
        x = self._tokens(
            x if config.input_dims is None and config.tokenizer_config else config._checked(x)
        )
        starts = jnp.zeros(x.shape[:-1]) if starts is None else starts
        starts = as_shape(starts, x.shape[:-1], bool, "starts")
        time_axis = starts.ndim - 1 if config.batch_major else 0
        x, starts = (jnp.moveaxis(array, time_axis, 0) for array in (x, starts))
        time, *batch = starts.shape
        x, starts = x.reshape(time, -1, x.shape[-1]), starts.reshape(time, -1)
        shape = (*batch, config.num_layers, config.hidden_dim)
        carry, carries = self._carry(carry, shape), []
        for index in range(config.num_layers):
            sizes = config.recurrent_layer_type, config.hidden_dim, config.use_bias
            layer = RecurrentLayer(*sizes, *config._inits(), name=f"layer_{index}")
            x, after = layer(x, {key: value[:, index] for key, value in carry.items()}, starts)
            carries.append(after)
        carry = jax.tree.map(lambda *layers: jnp.stack(layers, axis=1).reshape(shape), *carries)
        return jnp.moveaxis(x.reshape(time, *batch, -1), 0, time_axis), carry

    @nn.nowrap
    def _tokens(self, x: Any) -> Array:
        """Return one vector for each step."""
        leading = self.config._batch_shape(x)
        if not leading:
            raise ValueError(f"A recurrent input needs a time axis, but has shape {jnp.shape(x)}.")
        if self.config.tokenizer_config is None:
            return x
        x = jax.tree.map(lambda x: x.reshape(math.prod(leading), *x.shape[len(leading) :]), x)
        return call(build(self.config.tokenizer_config, "tokenizer"), x).reshape(*leading, -1)

    @nn.nowrap
    def _carry(self, carry: Any, shape: tuple[int, ...]) -> Carry:
        """Return the carry with one batch axis."""
        keys = CARRY_KEYS[self.config.recurrent_layer_type]
        carry = dict.fromkeys(keys, jnp.zeros(shape)) if carry is None else carry
        if not isinstance(carry, dict) or tuple(sorted(carry)) != keys:
            raise ValueError(f"carry must be a dict with the keys {list(keys)}.")
        carry = {key: as_shape(carry[key], shape, jnp.float32, f"carry[{key!r}]") for key in keys}
        return {key: value.reshape(-1, *shape[-2:]) for key, value in carry.items()}
