"""The step of a critic Q(obs, action), central or not."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.losses.td import Loss, regression_loss, td_target
from jrl.transition import Transition, as_batch, as_rows
from jrl.updates.discount import discounts
from jrl.updates.learner import Learner, Metrics, TrainApply, forward_of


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
        train_apply: Used in place of `apply` under the gradient, as from
            `jrl.networks.for_learning`. It returns `(outputs, collections)`.

    Returns:
        The learner, and the scalars `"loss"` and `"q"` with `"td_error"` `[batch]`, which is the
        mean size of each row's errors.
    """
    batch = as_batch(batch)
    next_action = as_rows(next_action, len(batch.terminated), "next_action")
    next_q = by_critic(apply(learner.target_params, batch.next_obs, next_action), batch, twin)
    discount = discounts(batch, gamma, use_proper_time_limits)
    target = backed_up(batch, discount, next_q.min(axis=-1), next_bonus)
    forward = forward_of(apply, train_apply, batch.obs, batch.action)
    return learner.fit(
        forward, lambda q: regress(batch, by_critic(q, batch, twin), target, loss), optimizer
    )


def by_critic(q: Array, batch: Transition, twin: bool) -> Array:
    """Return a critic's outputs as `[batch, agents, critics]`."""
    rows = len(batch.terminated)
    if q.shape[:1] != (rows,):
        raise ValueError(f"apply must return {rows} rows of values, but gave shape {q.shape}.")
    return q.reshape(rows, -1, q.shape[-1] if twin else 1)


def backed_up(batch: Transition, discount: Array, next_value: Array, next_bonus: Any) -> Array:
    """Return the target for `next_value` `[batch, columns]`, with no gradient."""
    shape = next_value.shape
    if next_bonus is not None:
        next_value += as_shape(next_bonus, shape, jnp.float32, "next_bonus")
    reward = as_shape(batch.reward, shape, jnp.float32, "reward")
    return td_target(reward, jnp.broadcast_to(discount[:, None], shape), next_value)


def regress(batch: Transition, q: Array, target: Array, loss: Loss) -> tuple[Array, Metrics]:
    """Return the loss of `q` `[batch, agents, critics]` on `target` `[batch, agents]`."""
    error = target[..., None] - q
    return batch.mean(regression_loss(error, loss).sum(axis=(1, 2))), td_metrics(q, error)


def td_metrics(q: Array, error: Array) -> Metrics:
    """Return the mean value, and the mean size of each row's errors."""
    return {"q": q.mean(), "td_error": jnp.abs(error).reshape(len(error), -1).mean(axis=1)}
