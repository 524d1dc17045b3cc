"""The Q-learning step, for values or for distributions of returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.losses import categorical_loss, categorical_target, quantile_loss
from jrl.losses.td import Loss, greedy_value, pick, regression_loss, td_target
from jrl.masks import action_mask, masked_argmax
from jrl.spaces.conforming import check_indices
from jrl.transition import Transition, as_batch
from jrl.updates.critic import discounts
from jrl.updates.learner import Learner, Metrics, TrainApply, forward_of


class Categorical(NamedTuple):
    """Logits `[..., atoms]` over evenly spaced returns `atoms`, as in C51."""

    atoms: Array

    def mean(self, outputs: Array) -> Array:
        """Return the expected return `[...]`."""
        return (jax.nn.softmax(outputs) * jnp.broadcast_to(self.atoms, outputs.shape)).sum(axis=-1)

    def _losses(self, q: Array, reward: Array, discount: Array, next_q: Array) -> Array:
        atoms = jnp.asarray(self.atoms, jnp.float32)
        target = categorical_target(reward, discount, jax.nn.softmax(next_q), atoms)
        return categorical_loss(q, target)


class Quantiles(NamedTuple):
    """Evenly spaced quantiles `[..., atoms]` of the return, as in QR-DQN."""

    def mean(self, outputs: Array) -> Array:
        """Return the expected return `[...]`."""
        return outputs.mean(axis=-1)

    def _losses(self, q: Array, reward: Array, discount: Array, next_q: Array) -> Array:
        return quantile_loss(q, jax.vmap(td_target, (None, None, 1), 1)(reward, discount, next_q))


def dqn_update(
    learner: Learner,
    batch: Transition,
    *,
    apply: Callable[[Any, Any], Array],
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    double: bool = False,
    loss: Loss = "huber",
    distribution: Categorical | Quantiles | None = None,
    train_apply: TrainApply | None = None,
) -> tuple[Learner, Metrics]:
    """Take one optimizer step on the TD error. `target_params` is left alone.

    Args:
        learner: The Q network's params, target params and optimizer state.
        batch: Transitions `[batch]`. An `"action_mask"` in `next_obs` limits the bootstrap.
        apply: `apply(params, obs) -> [batch, actions]`, given `obs` as the batch holds it.
        optimizer: The transform that `learner` was created with.
        gamma: The discount, a scalar or `[batch]`.
        double: Let the online network choose the next action, and the target value it.
        loss: `"huber"` or `"mse"`.
        distribution: If given, `apply` returns `[batch, actions, atoms]`, and the distribution's
            own loss replaces `loss`.
        train_apply: Used in place of `apply` under the gradient, as from
            `jrl.networks.for_learning`. It returns `(outputs, collections)`.

    Returns:
        The learner, and the scalars `"loss"` and `"q"` with `"td_error"` `[batch]`. For a
        distribution, that is each row's loss.
    """
    batch = as_batch(batch)
    rows, next_q = batch.terminated.shape, apply(learner.target_params, batch.next_obs)
    chooser = apply(learner.params, batch.next_obs) if double else next_q
    chooser = chooser if distribution is None else distribution.mean(chooser)
    if chooser.shape[:-1] != rows:
        wanted = "[batch, actions]" if distribution is None else "[batch, actions, atoms]"
        raise ValueError(f"apply must return {wanted}, but gave shape {next_q.shape}.")
    check_indices(batch.action, chooser.shape[-1], "action")
    batch = batch.replace(
        action=as_shape(batch.action, rows, jnp.int32, "action"),
        reward=as_shape(batch.reward, rows, jnp.float32, "reward"),
    )
    discount, forward = discounts(batch, gamma), forward_of(apply, train_apply, batch.obs)
    if distribution is not None:
        objective = distribution_loss(distribution, batch, discount, next_q, chooser)
        return learner.fit(forward, objective, optimizer)
    next_value = greedy_value(next_q, action_mask(batch.next_obs), chooser)
    target = td_target(batch.reward, discount, next_value)

    def regress(values: Array) -> tuple[Array, Metrics]:
        q = pick(values, batch.action)
        error = target - q
        return batch.mean(regression_loss(error, loss)), {"q": q.mean(), "td_error": error}

    return learner.fit(forward, regress, optimizer)


def distribution_loss(
    form: Categorical | Quantiles, batch: Transition, discount: Array, next_q: Array, chooser: Array
) -> Callable[[Array], tuple[Array, Metrics]]:
    """Return the loss of outputs `[batch, actions, atoms]`, toward `next_q` at the best action."""
    take = jax.vmap(pick, (-1, None), -1)
    next_q = take(next_q, masked_argmax(chooser, action_mask(batch.next_obs)))

    def loss(outputs: Array) -> tuple[Array, Metrics]:
        q = take(outputs, batch.action)
        each = form._losses(q, batch.reward, discount, next_q)
        return batch.mean(each), {"q": form.mean(q).mean(), "td_error": each}

    return loss
