"""The steps of a critic Q(obs, action), central or not: the usual one, CrossQ's and TQC's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.fields import clean
from jrl.core.inputs import as_int, as_shape
from jrl.losses import quantile_loss
from jrl.losses.td import Loss, regression_loss, td_target
from jrl.settings import Fraction
from jrl.transition import Transition, as_batch, as_rows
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
        train_apply: As in `dqn_update`.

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


def crossq_update(
    learner: Learner,
    batch: Transition,
    next_action: Any,
    *,
    apply: Callable[[Any, Any, Any], Array],
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    use_proper_time_limits: bool = True,
    twin: bool = False,
    next_bonus: Array | None = None,
    train_apply: TrainApply | None = None,
) -> tuple[Learner, Metrics]:
    """Take one step on the squared TD error, with no target network (Bhatt et al., 2024).

    The current and the next pairs go through `train_apply` as one batch, so that its batch
    statistics are those of both. The arguments and the result are those of `critic_update`.
    """
    batch = as_batch(batch)
    rows, discount = len(batch.terminated), discounts(batch, gamma, use_proper_time_limits)
    later = batch.next_obs, as_rows(next_action, rows, "next_action")
    both = jax.tree.map(lambda *halves: jnp.concatenate(halves), (batch.obs, batch.action), later)

    def loss(outputs: Array) -> tuple[Array, Metrics]:
        q, next_q = (by_critic(half, batch, twin) for half in (outputs[:rows], outputs[rows:]))
        return regress(batch, q, backed_up(batch, discount, next_q.min(-1), next_bonus), "mse")

    return learner.fit(forward_of(apply, train_apply, *both), loss, optimizer)


def tqc_update(
    learner: Learner,
    batch: Transition,
    next_action: Any,
    *,
    apply: Callable[[Any, Any, Any], Array],
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    drop: int,
    use_proper_time_limits: bool = True,
    next_bonus: Array | None = None,
    train_apply: TrainApply | None = None,
) -> tuple[Learner, Metrics]:
    """Move all quantiles toward the targets' pool less its top (Kuznetsov et al., 2020).

    The loss is the mean over critics and quantiles, and `"td_error"` is each row's loss. What is
    not listed here is as in `critic_update`.

    Args:
        apply: `apply(params, obs, action) -> [batch, critics, quantiles]`.
        drop: The pool loses its highest `drop * critics` values.
    """
    batch = as_batch(batch)
    rows = len(batch.terminated)
    pool = apply(learner.target_params, batch.next_obs, as_rows(next_action, rows, "next_action"))
    if pool.ndim != 3 or len(pool) != rows:
        raise ValueError(f"apply must return [{rows}, critics, quantiles], not {pool.shape}.")
    kept = truncated(pool, as_int(drop, "drop", 0, pool.shape[2] - 1))
    discount = discounts(batch, gamma, use_proper_time_limits)
    back_up = partial(backed_up, batch, discount, next_bonus=next_bonus)
    target = jax.vmap(back_up, 1, 1)(kept[..., None])[..., 0]
    forward = forward_of(apply, train_apply, batch.obs, batch.action)
    return learner.fit(forward, lambda z: regress_quantiles(batch, z, target), optimizer)


def discounts(batch: Transition, gamma: ArrayLike, use_proper_time_limits: bool = True) -> Array:
    """Return `gamma`, a scalar or one per row, with zeros where bootstrapping stops."""
    stop = batch.terminated if use_proper_time_limits else batch.done
    if isinstance(gamma, list | tuple) or jnp.ndim(gamma) > 0:
        return jnp.where(stop, 0, as_shape(gamma, stop.shape, jnp.float32, "gamma"))
    return jnp.where(stop, 0, jnp.float32(clean(gamma, Fraction, "gamma")))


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


def truncated(quantiles: Array, drop: int) -> Array:
    """Return the pool of `[batch, critics, quantiles]`, less its top `drop` for each critic."""
    rows, critics, count = quantiles.shape
    return jnp.sort(quantiles.reshape(rows, -1), stable=False)[:, : critics * (count - drop)]


def regress_quantiles(batch: Transition, z: Array, target: Array) -> tuple[Array, Metrics]:
    """Return the Huber quantile loss of `z` `[batch, critics, quantiles]` on `[batch, kept]`."""
    losses = jax.vmap(quantile_loss, (1, None))(z, target).mean(axis=0) / z.shape[2]
    return batch.mean(losses), {"q": z.mean(), "td_error": losses}
