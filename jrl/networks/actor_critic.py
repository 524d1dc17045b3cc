"""The networks of the off-policy actor-critics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
from jax import Array

from jrl.networks.config import Encoder
from jrl.networks.defaults import DEFAULT_MLP, default_encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.features import flatten
from jrl.networks.linear import Linear
from jrl.networks.mlp import MLPConfig


class ActorNetwork(nn.Module):
    """An encoder and a linear head, from observations to `[batch, outputs]`."""

    encoder: nn.Module
    outputs: int

    @nn.compact
    def __call__(self, obs: Any) -> Array:
        return Linear(self.outputs, name="head")(self.encoder(obs))


class CriticNetwork(nn.Module):
    """Q(state, action) as `[batch]`, for a flat joint action `[batch, width]`."""

    encoder: Callable[[Any], Array]
    body: MLPConfig

    @nn.compact
    def __call__(self, state: Any, action: Array) -> Array:
        features = self.encoder(state)
        body = self.body._with_input((features.shape[1] + action.shape[1],))
        hidden = body.build(name="body")(features, action)
        return Linear(1, name="head")(hidden)[:, 0]


def build_critic(encoder: Encoder | None, spaces: Any) -> CriticNetwork:
    """Return the critic for states in `spaces`.

    An MLP reads the state and the action together. Any other encoder reads the state alone, and
    the default MLP then joins its features with the action.
    """
    encoder = encoder or default_encoder(spaces)
    if isinstance(encoder, MLPConfig):
        return CriticNetwork(partial(flatten, spaces), encoder)
    return CriticNetwork(build_encoder(encoder, spaces), DEFAULT_MLP)
