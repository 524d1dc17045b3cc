"""CrossQ's step of a critic (Bhatt et al., 2024)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.transition import Transition, as_batch, as_rows
from jrl.updates.critic import backed_up, by_critic, regress
from jrl.updates.discount import discounts
from jrl.updates.learner import Learner, Metrics, TrainApply, forward_of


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
    """Take one step on the squared TD error, with no target network.

    The current and the next pairs go through `train_apply` as one batch, so that its batch
    statistics are those of both. The arguments and the result are those of `critic_update`.
    """
    batch = as_batch(batch)
    rows, discount = len(batch.terminated), discounts(batch, gamma, use_proper_time_limits)
    now, later = (
        (batch.obs, batch.action),
        (batch.next_obs, as_rows(next_action, rows, "next_action")),
    )
    both = jax.tree.map(lambda *halves: jnp.concatenate(halves), now, later)

    def loss(outputs: Array) -> tuple[Array, Metrics]:
        q, next_q = (by_critic(half, batch, twin) for half in (outputs[:rows], outputs[rows:]))
        return regress(batch, q, backed_up(batch, discount, next_q.min(-1), next_bonus), "mse")

    return learner.fit(forward_of(apply, train_apply, *both), loss, optimizer)
