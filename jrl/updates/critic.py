"""The step of a critic Q(obs, action), central or not."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.losses.td import Loss, regression_loss, td_target
from jrl.transition import Transition, as_batch, as_rows
from jrl.updates.discount import discounts
from jrl.updates.learner import Learner, Metrics, Objective, TrainApply, plus, stateless


def critic_update(
    learner: Learner,
    batch: Transition,
    next_action: Any,
    *,
    apply: Callable[[Any, Any, Any], Array],
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    use_proper_time_limits: bool = True,
    loss: Loss = "mse",
    twin: bool = False,
    next_bonus: Array | None = None,
    adjust_target: Callable[[Array], Array] | None = None,
    extra_loss: Objective | None = None,
    train_apply: TrainApply | None = None,
) -> tuple[Learner, Metrics]:
    """Take one optimizer step on the TD error. `target_params` is left alone.

    Args:
        learner: The critic's params, target params and optimizer state.
        batch: Transitions `[batch]`. For a central critic, `obs` is the world state and `action`
            the joint action, as any pytree.
        next_action: The action at `next_obs`, shaped like `batch.action`.
        apply: `apply(params, obs, action) -> [batch]`. It may also give `[batch, agents]`, for
            rewards of that shape. The agents' losses are then summed.
        optimizer: The transform that `learner` was created with.
        gamma: The discount, a scalar or `[batch]`.
        use_proper_time_limits: Bootstrap through truncations. If false, they count as ends.
        loss: `"mse"` or `"huber"`.
        twin: `apply` adds a last axis of critics. All regress on the lowest of their targets.
        next_bonus: Added to the next value, as SAC adds entropy. It has the rewards' shape.
        adjust_target: Given the usual target `[batch, agents]`, returns the one to use.
        extra_loss: `extra_loss(params) -> (scalar, metrics)`, added to the loss.
        train_apply: Used in place of `apply` under the gradient, as from
            `jrl.networks.for_learning`. It returns `(outputs, collections)`.

    Returns:
        The learner, and the scalars `"loss"` and `"q"` with `"td_error"` `[batch]`, which is the
        mean size of each row's errors.
    """
    batch = as_batch(batch)
    rows = len(batch.terminated)

    def values(q: Array) -> Array:
        """Return `[batch, agents, critics]`."""
        if q.shape[:1] != (rows,):
            raise ValueError(f"apply must return {rows} rows of values, but gave shape {q.shape}.")
        return q.reshape(rows, -1, q.shape[-1] if twin else 1)

    next_action = as_rows(next_action, rows, "next_action")
    next_value = values(apply(learner.target_params, batch.next_obs, next_action)).min(axis=-1)
    shape = next_value.shape
    if next_bonus is not None:
        next_value += as_shape(next_bonus, shape, jnp.float32, "next_bonus")
    discount = jnp.broadcast_to(discounts(batch, gamma, use_proper_time_limits)[:, None], shape)
    target = td_target(as_shape(batch.reward, shape, jnp.float32, "reward"), discount, next_value)
    if adjust_target is not None:
        target = jax.lax.stop_gradient(
            as_shape(adjust_target(target), shape, jnp.float32, "The target")
        )

    def objective(params: Any) -> tuple[Array, Metrics]:
        q, collections = (train_apply or stateless(apply))(params, batch.obs, batch.action)
        error = target[..., None] - values(q)
        metrics = {
            "q": q.mean(),
            "td_error": jnp.abs(error).mean(axis=(1, 2)),
            "collections": collections,
        }
        return batch.mean(regression_loss(error, loss).sum(axis=(1, 2))), metrics

    return learner.minimize(plus(objective, extra_loss), optimizer)
