"""An encoder for dicts, with one stream for each key."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.networks.config import Dims, ModelConfig, as_encoder
from jrl.networks.dense import DenseConfig
from jrl.settings import REQUIRED, setting


def _as_streams(value: Any, field: str) -> dict[str, ModelConfig]:
    if not isinstance(value, Mapping) or not value:
        raise ValueError(f"{field} must be a dict of one or more configs, not {value!r}.")
    streams = {key: as_encoder(value[key], f"{field}[{key!r}]") for key in sorted(value)}
    for key, stream in streams.items():
        if not isinstance(stream, ModelConfig) or stream.recurrent:
            raise ValueError(
                f"{field}[{key!r}] must be a config without memory. For memory, make the whole "
                "MultiStreamEncoderConfig the tokenizer_config of a RecurrentEncoderConfig."
            )
    return streams


Streams = Annotated[Any, _as_streams]


class MultiStreamEncoderConfig(DenseConfig):
    """From `{key: [..., *input_dims]}` to `[..., output_dims[0]]`.

    The streams' embeddings are joined in sorted key order. Each dense layer after the first
    receives them again, after the layer before it.
    """

    base_encoder_configs: Streams = setting(REQUIRED, "An encoder's config for each key.")
    hidden_layer_dims: Dims = (256, 256, 256)

    def validate(self) -> None:
        self._layers()

    @property
    def output_dims(self) -> tuple[int, ...]:
        if layers := self._layers():
            return (layers[-1].width,)
        return (sum(math.prod(each.output_dims) for each in self.base_encoder_configs.values()),)

    def build(self, name: str | None = None) -> nn.Module:
        return MultiStream(self, name=name)

    def _streams(self, given: Any) -> dict[str, ModelConfig]:
        """Return the streams, once `given` is known to have their keys."""
        streams = self.base_encoder_configs
        if not isinstance(given, Mapping) or set(given) != set(streams):
            found = f"the keys {sorted(given)}" if isinstance(given, Mapping) else "no keys"
            raise ValueError(
                f"base_encoder_configs has the keys {list(streams)}, but its input has {found}."
            )
        return streams

    def _fit(self, spaces: Any) -> Self:
        streams = {key: each._fit(spaces[key]) for key, each in self._streams(spaces).items()}
        return self.replace(base_encoder_configs=streams)

    def _as_input(self, spaces: Any, obs: Any) -> Any:
        return {k: each._as_input(spaces[k], obs[k]) for k, each in self._streams(obs).items()}

    def _batch_shape(self, x: Any) -> tuple[int, ...]:
        key, stream = next(iter(self._streams(x).items()))
        return stream._batch_shape(x[key])


class MultiStream(nn.Module):
    """The module that `MultiStreamEncoderConfig` builds."""

    config: MultiStreamEncoderConfig

    @nn.compact
    def __call__(self, inputs: Mapping[str, Any]) -> Array:
        embeddings = [
            stream.build(f"stream_{key}")(inputs[key]).reshape(
                *stream._batch_shape(inputs[key]), -1
            )
            for key, stream in self.config._streams(inputs).items()
        ]
        x = joined = jnp.concatenate(embeddings, axis=-1)
        for index, layer in enumerate(self.config._layers()):
            x = layer(jnp.concatenate([x, joined], axis=-1) if index else x)
        return x
