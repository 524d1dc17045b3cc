"""The network of the DQN family."""

from typing import Any

import flax.linen as nn
from jax import Array

from jrl.networks.initializers import DEFAULT_KERNEL


class QNetwork(nn.Module):
    """An encoder and a linear head, from observations to values `[batch, actions]`."""

    encoder: nn.Module
    actions: int
    dueling: bool

    @nn.compact
    def __call__(self, obs: Any) -> Array:
        features = self.encoder(obs)
        q = nn.Dense(self.actions, kernel_init=DEFAULT_KERNEL, name="head")(features)
        if not self.dueling:
            return q
        value = nn.Dense(1, kernel_init=DEFAULT_KERNEL, name="value")(features)
        return value + q - q.mean(axis=-1, keepdims=True)
