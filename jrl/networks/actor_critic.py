"""The networks of the off-policy actor-critics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.networks.config import ModelConfig
from jrl.networks.encoders import DEFAULT_MLP, Encoder, build_encoder, default_encoder, flatten
from jrl.networks.initializers import DEFAULT_KERNEL
from jrl.networks.mlp import MLPEncoderConfig


class ActorNetwork(nn.Module):
    """An encoder and a linear head, from observations to `[batch, outputs]`."""

    encoder: nn.Module
    outputs: int

    @nn.compact
    def __call__(self, obs: Any) -> Array:
        return nn.Dense(self.outputs, kernel_init=DEFAULT_KERNEL, name="head")(self.encoder(obs))


class CriticNetwork(nn.Module):
    """Q(state, action) as `[batch]`, for a flat joint action `[batch, width]`."""

    encoder: Callable[[Any], Array]
    body: ModelConfig

    @nn.compact
    def __call__(self, state: Any, action: Array) -> Array:
        joined = jnp.concatenate([self.encoder(state), action], axis=-1)
        hidden = self.body.with_input(joined.shape[1:]).build(name="body")(joined)
        return nn.Dense(1, kernel_init=DEFAULT_KERNEL, name="head")(hidden)[:, 0]


def build_critic(encoder: Encoder, spaces: Any) -> CriticNetwork:
    """Return the critic for states in `spaces`.

    An MLP reads the state and the action together. Any other encoder reads the state alone, and
    the default MLP then joins its features with the action.
    """
    encoder = encoder or default_encoder(spaces)
    if isinstance(encoder, MLPEncoderConfig):
        return CriticNetwork(partial(flatten, spaces), encoder)
    return CriticNetwork(build_encoder(encoder, spaces), DEFAULT_MLP)
