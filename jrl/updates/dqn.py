"""The Q-learning step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.losses.td import Loss, pick, td_target
from jrl.masks import action_mask, masked_argmax
from jrl.spaces.conforming import check_indices
from jrl.transition import Transition, as_batch
from jrl.updates.discount import discounts
from jrl.updates.learner import Learner, Metrics, Objective, TrainApply, plus, stateless
from jrl.updates.value_forms import Categorical, Expected, Quantiles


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
    next_apply: Callable[[Any, Any], Array] | None = None,
    adjust_target: Callable[[Array], Array] | None = None,
    extra_loss: Objective | None = None,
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
        next_apply: Used in place of `apply` at `next_obs`, to give it other noise or memory.
        adjust_target: Given the usual target `[batch]`, returns the one to use.
        extra_loss: `extra_loss(params) -> (scalar, metrics)`, added to the loss.
        train_apply: Used in place of `apply` under the gradient, as from
            `jrl.networks.for_learning`. It returns `(outputs, collections)`.

    Returns:
        The learner, and the scalars `"loss"` and `"q"` with `"td_error"` `[batch]`. For a
        distribution, that is each row's loss.
    """
    batch, next_apply = as_batch(batch), next_apply or apply
    form = Expected(loss) if distribution is None else distribution
    rows, next_q = batch.terminated.shape, next_apply(learner.target_params, batch.next_obs)
    values = form.mean(next_apply(learner.params, batch.next_obs) if double else next_q)
    if values.shape[:-1] != rows:
        wanted = "[batch, actions]" if distribution is None else "[batch, actions, atoms]"
        raise ValueError(f"apply must return {wanted}, but gave shape {next_q.shape}.")
    check_indices(batch.action, values.shape[-1], "action")
    action = as_shape(batch.action, rows, jnp.int32, "action")
    reward = as_shape(batch.reward, rows, jnp.float32, "reward")
    take = pick if distribution is None else jax.vmap(pick, (-1, None), -1)
    next_q = take(next_q, masked_argmax(values, action_mask(batch.next_obs)))
    discount = discounts(batch, gamma)
    if adjust_target is not None:
        if distribution is not None:
            raise ValueError("adjust_target changes one value, so it excludes a distribution.")
        # As the reward of a step with nothing after it.
        target = adjust_target(td_target(reward, discount, next_q))
        reward, discount = as_shape(target, rows, jnp.float32, "The target"), jnp.zeros(rows)

    def objective(params: Any) -> tuple[Array, Metrics]:
        outputs, collections = (train_apply or stateless(apply))(params, batch.obs)
        q = take(outputs, action)
        losses, error = form._errors(q, reward, discount, next_q)
        metrics = {"q": form.mean(q).mean(), "td_error": error, "collections": collections}
        return batch.mean(losses), metrics

    return learner.minimize(plus(objective, extra_loss), optimizer)
