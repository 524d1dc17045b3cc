"""The networks of the off-policy actor-critics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.networks.config import Encoder, ModelConfig
from jrl.networks.defaults import DEFAULT_MLP, default_encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.features import flatten
from jrl.networks.initializers import DEFAULT_KERNEL
from jrl.networks.mlp import MLPConfig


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
        hidden = self.body._with_input(joined.shape[1:]).build(name="body")(joined)
        return nn.Dense(1, kernel_init=DEFAULT_KERNEL, name="head")(hidden)[:, 0]


def build_critic(encoder: Encoder | None, spaces: Any) -> CriticNetwork:
    """Return the critic for states in `spaces`.

    An MLP reads the state and the action together. Any other encoder reads the state alone, and
    the default MLP then joins its features with the action.
    """
    encoder = encoder or default_encoder(spaces)
    if isinstance(encoder, MLPConfig):
        return CriticNetwork(partial(flatten, spaces), encoder)
    return CriticNetwork(build_encoder(encoder, spaces), DEFAULT_MLP)
