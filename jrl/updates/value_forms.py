"""What a Q network's outputs for one action stand for: a value, or a distribution of returns."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl import losses
from jrl.losses.td import Loss
from jrl.masks import action_mask, masked_argmax
from jrl.transition import Transition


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


def loss_of(form: Any, batch: Transition, discount: Array, next_q: Array, values: Array) -> Any:
    """Return the loss of a network's outputs, toward `next_q` where `values` are best."""
    take = losses.pick if next_q.ndim == 2 else jax.vmap(losses.pick, (-1, None), -1)
    next_q = take(next_q, masked_argmax(values, action_mask(batch.next_obs)))

    def loss(outputs: Array) -> tuple[Array, dict[str, Array]]:
        q = take(outputs, batch.action)
        each, error = form._errors(q, batch.reward, discount, next_q)
        return batch.mean(each), {"q": form.mean(q).mean(), "td_error": error}

    return loss
