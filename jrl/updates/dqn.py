"""The Q-learning step."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.losses.td import Loss
from jrl.spaces.conforming import check_indices
from jrl.transition import Transition, as_batch
from jrl.updates.discount import discounts
from jrl.updates.learner import Learner, Metrics, TrainApply, forward_of
from jrl.updates.value_forms import Categorical, Expected, Quantiles, loss_of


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
    batch, form = as_batch(batch), Expected(loss) if distribution is None else distribution
    rows, next_q = batch.terminated.shape, apply(learner.target_params, batch.next_obs)
    values = form.mean(apply(learner.params, batch.next_obs) if double else next_q)
    if values.shape[:-1] != rows:
        wanted = "[batch, actions]" if distribution is None else "[batch, actions, atoms]"
        raise ValueError(f"apply must return {wanted}, but gave shape {next_q.shape}.")
    check_indices(batch.action, values.shape[-1], "action")
    batch = batch.replace(
        action=as_shape(batch.action, rows, jnp.int32, "action"),
        reward=as_shape(batch.reward, rows, jnp.float32, "reward"),
    )
    objective = loss_of(form, batch, discounts(batch, gamma), next_q, values)
    return learner.fit(forward_of(apply, train_apply, batch.obs), objective, optimizer)
