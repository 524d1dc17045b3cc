"""The step of truncated quantile critics (Kuznetsov et al., 2020)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_int, as_shape
from jrl.losses import quantile_loss
from jrl.transition import Transition, as_batch, as_rows
from jrl.updates.critic import backed_up
from jrl.updates.discount import discounts
from jrl.updates.learner import Learner, Metrics, TrainApply, forward_of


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
    """Move every critic's quantiles toward the pool of the targets' ones, less its top.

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

    def for_each_kept(x: Any, name: str) -> Array:
        return as_shape(x, (rows, 1), jnp.float32, name).repeat(kept.shape[1], axis=1)

    target = backed_up(
        batch.replace(reward=for_each_kept(batch.reward, "reward")),
        discounts(batch, gamma, use_proper_time_limits),
        kept,
        None if next_bonus is None else for_each_kept(next_bonus, "next_bonus"),
    )
    forward = forward_of(apply, train_apply, batch.obs, batch.action)
    return learner.fit(forward, lambda z: regress_quantiles(batch, z, target), optimizer)


def truncated(quantiles: Array, drop: int) -> Array:
    """Return the pool of `[batch, critics, quantiles]`, less its top `drop` for each critic."""
    rows, critics, count = quantiles.shape
    return jnp.sort(quantiles.reshape(rows, -1), stable=False)[:, : critics * (count - drop)]


def regress_quantiles(batch: Transition, z: Array, target: Array) -> tuple[Array, Metrics]:
    """Return the Huber quantile loss of `z` `[batch, critics, quantiles]` on `[batch, kept]`."""
    losses = jax.vmap(quantile_loss, (1, None))(z, target).mean(axis=0) / z.shape[2]
    return batch.mean(losses), {"q": z.mean(), "td_error": losses}
