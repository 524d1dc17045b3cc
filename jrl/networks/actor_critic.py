"""The networks of the off-policy actor-critics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
from jax import Array

from jrl.networks.config import Encoder, ModelConfig
from jrl.networks.defaults import DEFAULT_MLP, default_encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.features import flatten
from jrl.networks.linear import Linear
from jrl.networks.memory import OnEncoder, then
from jrl.networks.mlp import MLPConfig
from jrl.networks.residual import ResidualEncoderConfig


class ActorNetwork(OnEncoder):
    """An encoder and a linear head, from observations to `[batch, outputs]`."""

    outputs: int

    @nn.compact
    def __call__(self, obs: Any, carry: Any = None, starts: Any = None) -> Any:
        return then(self.encoder, Linear(self.outputs, name="head"), obs, carry, starts)


class CriticNetwork(OnEncoder):
    """From `(state, action)` to Q `[batch]`, for a flat joint action `[batch, width]`.

    With `quantiles`, it gives `[batch, quantiles]`. Its memory, if the encoder has any, is of the
    states alone. `dropout` is in the body, whether the network is learning or not.
    """

    encoder: nn.Module | Callable[[Any], Array]
    body: ModelConfig
    quantiles: int | None = None
    dropout: Any = None

    @nn.compact
    def __call__(self, inputs: tuple[Any, Array], carry: Any = None, starts: Any = None) -> Any:
        state, action = inputs

        def head(features: Array) -> Array:
            body = self.body._with_input((features.shape[-1] + action.shape[-1],))
            features = body.build(name="body")(features, action, dropout=self.dropout)
            values = Linear(self.quantiles or 1, name="head")(features)
            return values if self.quantiles else values[..., 0]

        if not isinstance(self.encoder, nn.Module):
            return head(self.encoder(state))
        return then(self.encoder, head, state, carry, starts)


def build_critic(encoder: Encoder | None, spaces: Any) -> CriticNetwork:
    """Return the critic for states in `spaces`.

    An MLP or a residual network reads the state and the action together. Any other encoder reads
    the state alone, and the default MLP then joins its features with the action.
    """
    encoder = encoder or default_encoder(spaces)
    if isinstance(encoder, MLPConfig | ResidualEncoderConfig):
        return CriticNetwork(partial(flatten, spaces), encoder)
    return CriticNetwork(build_encoder(encoder, spaces), DEFAULT_MLP)
