"""What a Q network's outputs for one action stand for: a value, or a distribution of returns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl import losses
from jrl.losses.td import Loss


class Expected(NamedTuple):
    """One value, regressed with `loss`."""

    loss: Loss

    def mean(self, outputs: Array) -> Array:
        return outputs

    def _errors(
        self, q: Array, reward: Array, discount: Array, next_q: Array
    ) -> tuple[Array, Array]:
        error = losses.td_target(reward, discount, next_q) - q
        return losses.regression_loss(error, self.loss), error


class Categorical(NamedTuple):
    """Logits `[..., atoms]` over evenly spaced returns `atoms`, as in C51."""

    atoms: Array

    def mean(self, outputs: Array) -> Array:
        """Return the expected return `[...]`."""
        return (jax.nn.softmax(outputs) * jnp.broadcast_to(self.atoms, outputs.shape)).sum(axis=-1)

    def _errors(
        self, q: Array, reward: Array, discount: Array, next_q: Array
    ) -> tuple[Array, Array]:
        """Return each row's loss and its error for priorities, both `[batch]`."""
        atoms = jnp.asarray(self.atoms, jnp.float32)
        target = losses.categorical_target(reward, discount, jax.nn.softmax(next_q), atoms)
        loss = losses.categorical_loss(q, target)
        return loss, loss


class Quantiles(NamedTuple):
    """Evenly spaced quantiles `[..., atoms]` of the return, as in QR-DQN."""

    def mean(self, outputs: Array) -> Array:
        """Return the expected return `[...]`."""
        return outputs.mean(axis=-1)

    def _errors(
        self, q: Array, reward: Array, discount: Array, next_q: Array
    ) -> tuple[Array, Array]:
        """Return each row's loss and its error for priorities, both `[batch]`."""
        target = jax.vmap(losses.td_target, (None, None, 1), 1)(reward, discount, next_q)
        loss = losses.quantile_loss(q, target)
        return loss, loss
