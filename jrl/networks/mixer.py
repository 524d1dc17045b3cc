"""QMIX's mixer."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.networks.linear import Linear


class MonotonicMixer(nn.Module):
    """From values `[batch, agents]` and a flat state `[batch, width]` to the team's `[batch]`.

    It has one hidden layer of `features`, whose weights small networks make from the state. They
    are never negative, so each agent's best action is the team's best too (Rashid et al., 2018).

    `least_weight` times the sum of the values is added. Without that, the mixer can explain away a
    state in which the agents act wrongly by giving them no weight there, and so no gradient.
    """

    features: int = 32
    hypernet_features: int = 64
    least_weight: Any = 0.0

    @nn.compact
    def __call__(self, values: Array, state: Array) -> Array:
        def hypernet(name: str, outputs: int) -> Array:
            hidden = Linear(self.hypernet_features, name=f"{name}_hidden")(state, activation="relu")
            return Linear(outputs, name=name)(hidden)

        first = jnp.abs(hypernet("first", values.shape[1] * self.features))
        mixed = (values[:, :, None] * first.reshape(*values.shape, self.features)).sum(axis=1)
        hidden = nn.elu(mixed + Linear(self.features, name="bias")(state))
        second = jnp.abs(hypernet("second", self.features))
        mix = (hidden * second).sum(axis=1) + hypernet("value", 1)[:, 0]
        return mix + self.least_weight * values.sum(axis=1)
