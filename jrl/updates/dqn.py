"""The Q-learning step."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.inputs import as_shape
from jrl.losses.td import Loss, greedy_value, pick, regression_loss, td_target
from jrl.masks import action_mask
from jrl.spaces import check_indices
from jrl.transition import Transition
from jrl.updates.discount import discounts
from jrl.updates.learner import Learner, Metrics


def dqn_update(
    learner: Learner,
    batch: Transition,
    *,
    apply: Callable[[Any, Any], Array],
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    double: bool = False,
    loss: Loss = "huber",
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

    Returns:
        The learner, and the scalars `"loss"` and `"q"` with `"td_error"` `[batch]`.
    """
    batch = batch.clean()
    next_q = apply(learner.target_params, batch.next_obs)
    if next_q.shape[:-1] != batch.terminated.shape:
        raise ValueError(f"apply must return [batch, actions], but gave shape {next_q.shape}.")
    check_indices(batch.action, next_q.shape[-1], "action")
    action = as_shape(batch.action, batch.terminated.shape, jnp.int32, "action")
    reward = as_shape(batch.reward, batch.terminated.shape, jnp.float32, "reward")
    selector = apply(learner.params, batch.next_obs) if double else None
    next_value = greedy_value(next_q, action_mask(batch.next_obs), selector)
    target = td_target(reward, discounts(batch, gamma), next_value)

    def objective(params: Any) -> tuple[Array, Metrics]:
        q = pick(apply(params, batch.obs), action)
        error = target - q
        return regression_loss(error, loss).mean(), {"q": q.mean(), "td_error": error}

    return learner.minimize(objective, optimizer)
