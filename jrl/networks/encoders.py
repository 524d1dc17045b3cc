"""From an environment's observations to features."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.masks import without_mask
from jrl.networks.config import ModelConfig
from jrl.networks.mlp import MLPEncoderConfig
from jrl.spaces import Discrete, Space, map_spaces, width

DEFAULT_MLP = MLPEncoderConfig(hidden_layer_dims=(64, 64))


def _clean(value: Any, field: str) -> Any:
    if value is None or isinstance(value, ModelConfig | nn.Module):
        return value
    raise ValueError(
        f"{field} must be a config from jrl.networks or an instance of a Flax module, "
        f"not {value!r}."
    )


Encoder = Annotated[Any, _clean]


def default_encoder(spaces: Any) -> ModelConfig:
    """Return the encoder for observations in `spaces` when the user names none."""
    return DEFAULT_MLP


def build_encoder(encoder: Encoder, spaces: Any) -> nn.Module:
    """Return a module from observations `[batch, ...]` in `spaces` to features `[batch, width]`.

    A Flax module sees the observation as it is, less any action mask. A config's network sees
    floats: one-hot for indices, and uint8 scaled to 0..1.
    """
    spaces = without_mask(spaces)
    if isinstance(encoder, nn.Module):
        return _Features(encoder.clone, lambda obs: obs)
    config = encoder or default_encoder(spaces)
    return _Features(config.with_input((width(spaces),)).build, partial(flatten, spaces))


def init_params(network: nn.Module, key: Array, *inputs: Any) -> Any:
    """Return the network's variables, and refuse any that gradients cannot train."""
    variables = network.init(key, *inputs)
    for name in variables.keys() - {"params"}:
        raise ValueError(
            f"The encoder keeps state in {name!r}, but jrl trains params only. "
            "Use LayerNorm in place of BatchNorm."
        )
    return variables


def as_floats(space: Space, x: Array) -> Array:
    """Return float32 input for a network: one-hot for indices, and uint8 scaled to 0..1."""
    if isinstance(space, Discrete):
        return jax.nn.one_hot(x, space.n, dtype=jnp.float32)
    return x.astype(jnp.float32) / 255 if x.dtype == jnp.uint8 else x.astype(jnp.float32)


def flatten(spaces: Any, value: Any) -> Array:
    """Join all leaves of `value` into one float32 vector per element, keeping the leading axes."""

    def vector(space: Space, x: Array) -> Array:
        return as_floats(space, x).reshape(*x.shape[: x.ndim - len(space.shape)], space.width)

    return jnp.concatenate(jax.tree.leaves(map_spaces(vector, spaces, value)), axis=-1)


class _Features(nn.Module):
    build: Callable[[], nn.Module]
    prepare: Callable[[Any], Any]

    def setup(self) -> None:
        self.network = self.build()
        # Keeps this adapter out of the params' paths.
        nn.share_scope(self, self.network)

    def __call__(self, obs: Any) -> Array:
        batch = len(jax.tree.leaves(obs)[0])
        features = self.network(self.prepare(without_mask(obs)))
        if not isinstance(features, jax.Array) or features.shape[:1] != (batch,):
            raise ValueError(
                f"The encoder must return features [batch, ...], but for a batch of {batch} it "
                f"returned {jax.tree.map(jnp.shape, features)}."
            )
        return features.reshape(batch, -1)
