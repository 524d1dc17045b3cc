"""The encoder for a user who names none."""

from collections.abc import Mapping
from typing import Any

from jrl.networks.cnn import CNNEncoderConfig
from jrl.networks.config import ModelConfig
from jrl.networks.convolution import Filter
from jrl.networks.mlp import MLPEncoderConfig
from jrl.networks.multi_stream import MultiStreamEncoderConfig
from jrl.spaces import Box
from jrl.spaces.definitions import GRID
from jrl.spaces.readings import channels_first

DEFAULT_MLP = MLPEncoderConfig(hidden_layer_dims=(64, 64))


def default_encoder(spaces: Any, mlp: MLPEncoderConfig = DEFAULT_MLP) -> ModelConfig:
    """Return a CNN for an image, a stream for each key of a dict, and `mlp` for anything else."""
    if isinstance(spaces, Mapping):
        stream = mlp.replace(hidden_layer_dims=mlp.hidden_layer_dims[:1])
        layernorm = mlp.hidden_layer_use_layernorm
        return MultiStreamEncoderConfig(
            base_encoder_configs={
                # Fusion layers have no LayerNorm, so streams that want it keep all their depth.
                key: default_encoder(inner, mlp if layernorm else stream)
                for key, inner in spaces.items()
            },
            hidden_layer_dims=mlp.hidden_layer_dims[-1:],
            hidden_layer_activation=mlp.hidden_layer_activation,
        )
    if isinstance(spaces, Box) and len(spaces.shape) == 3:
        size = spaces.shape[1:] if channels_first(spaces) else spaces.shape[:2]
        if min(size) >= 3:
            layernorm = mlp.hidden_layer_use_layernorm
            return CNNEncoderConfig(
                cnn_filter_specifiers=_filters(size), cnn_use_layernorm=layernorm
            )
    return mlp


def _filters(size: Any) -> list[Filter]:
    filters: list[Filter] = []
    # In a grid of cells, striding would lose objects.
    while max(size) > GRID:
        filters.append(Filter(min(16 * 2 ** len(filters), 64), (4, 4), (2, 2)))
        size = filters[-1].output_size(size)
    features = 256 if filters else 128
    if not filters:
        filters.append(Filter(16, (3, 3), (1, 1), "valid"))
        size = filters[-1].output_size(size)
    # A kernel as large as its image is a dense layer.
    return [*filters, Filter(features, size, (1, 1), "valid")]
