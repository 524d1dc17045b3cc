"""The steps of the algorithms that learn from a data set. All leave `target_params` alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.losses import advantage_weights, anchored_loss, conservative_gap, expectile_loss
from jrl.transition import Transition, as_batch, as_rows
from jrl.updates.critic import backed_up, by_critic, discounts, regress
from jrl.updates.learner import Learner, Metrics, forward_of

LogProb = Callable[[Any, Any, Any], Array]
"""`log_prob(params, obs, action) -> [batch]`."""
Critic = Callable[[Any, Any, Any], Array]
"""`critic(params, obs, action) -> [batch]`, or `[batch, critics]`."""


def bc_update(
    learner: Learner,
    batch: Transition,
    *,
    log_prob: LogProb,
    optimizer: optax.GradientTransformation,
) -> tuple[Learner, Metrics]:
    """Raise the likelihood of the batch's actions, each row by its `weight` if it has one."""
    batch = as_batch(batch)

    def loss(params: Any) -> tuple[Array, Metrics]:
        each = log_prob(params, batch.obs, batch.action)
        return -batch.mean(as_shape(each, batch.done.shape, jnp.float32, "log_prob")), {}

    return learner.minimize(loss, optimizer)


def td3bc_update(
    key: Array,
    actor: Learner,
    critic: Learner,
    batch: Transition,
    *,
    policy: Callable[[Any, Any], Array],
    q: Critic,
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    alpha: ArrayLike = 2.5,
    target_noise: ArrayLike = 0.2,
    target_noise_clip: ArrayLike = 0.5,
    next_logged: Array | None = None,
    critic_bc_weight: ArrayLike = 0.0,
) -> tuple[Learner, Learner, Metrics]:
    """Step the critics as TD3 does, and then the actor up the first and toward the data.

    Args:
        key: For the noise on the next action.
        actor, critic: Both with targets, and created with `optimizer`.
        batch: Transitions `[batch]`, with actions in -1..1.
        policy: `policy(params, obs) -> [batch, width]`, in -1..1.
        q: The critics. They regress on the lowest of their targets.
        optimizer: The transform of both.
        gamma: The discount, a scalar or `[batch]`.
        alpha: The weight of the value, against that of the logged action.
        target_noise, target_noise_clip: The deviation and the bound of that noise.
        next_logged: The logged action at `next_obs`, for ReBRAC.
        critic_bc_weight: The next value loses this times the squared distance from that.

    Returns:
        The actor, the critic, and the metrics of `critic_update` with `"actor_loss"`.
    """
    batch = as_batch(batch)
    later = policy(actor.target_params, batch.next_obs)
    noise = target_noise * jax.random.normal(key, later.shape, later.dtype)
    later = jnp.clip(
        later + jnp.clip(noise, jnp.negative(target_noise_clip), target_noise_clip), -1, 1
    )
    next_value = _values(q, critic.target_params, batch, batch.next_obs, later).min(axis=-1)
    if next_logged is not None:
        distance = later - as_shape(next_logged, later.shape, jnp.float32, "next_logged")
        next_value -= critic_bc_weight * (distance**2).sum(axis=-1, keepdims=True)
    logged = as_shape(batch.action, later.shape, jnp.float32, "action")
    critic, metrics = _regressed(
        critic, batch.replace(action=logged), q, optimizer, gamma, next_value
    )

    def actor_loss(params: Any) -> tuple[Array, Metrics]:
        action = policy(params, batch.obs)
        value = _values(q, critic.params, batch, batch.obs, action)[:, 0, 0]
        return batch.mean(anchored_loss(value, action, logged, alpha)), {}

    actor, more = actor.minimize(actor_loss, optimizer)
    return actor, critic, metrics | {"actor_loss": more["loss"]}


def implicit_q_update(
    actor: Learner,
    critic: Learner,
    value: Learner,
    batch: Transition,
    *,
    log_prob: LogProb,
    q: Critic,
    v: Callable[[Any, Any], Array],
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    expectile: ArrayLike = 0.7,
    beta: ArrayLike = 3.0,
) -> tuple[Learner, Learner, Learner, Metrics]:
    """Step all three networks of implicit Q-learning, each from the others as they were.

    Args:
        actor, critic, value: Created with `optimizer`. Only the critic needs a target.
        batch: Transitions `[batch]`.
        log_prob, q, v: The three networks. `v(params, obs)` gives `[batch]`.
        optimizer: The transform of all three.
        gamma: The discount, a scalar or `[batch]`.
        expectile: That of the logged actions' values which `v` learns.
        beta: The actor clones each action with the weight `exp(beta * advantage)`.

    Returns:
        The three, and the metrics of `critic_update` with `"value_loss"` and `"actor_loss"`.
    """
    batch = as_batch(batch)
    logged = _values(q, critic.target_params, batch, batch.obs, batch.action)[:, 0].min(axis=-1)

    def of_state(params: Any, obs: Any) -> Array:
        return as_shape(v(params, obs), logged.shape, jnp.float32, "v")

    def value_loss(params: Any) -> tuple[Array, Metrics]:
        return batch.mean(expectile_loss(logged - of_state(params, batch.obs), expectile)), {}

    weight = advantage_weights(logged - of_state(value.params, batch.obs), beta)
    weighted = batch.replace(weight=weight if batch.weight is None else weight * batch.weight)
    actor, of_actor = bc_update(actor, weighted, log_prob=log_prob, optimizer=optimizer)
    next_value = of_state(value.params, batch.next_obs)[:, None]
    critic, metrics = _regressed(critic, batch, q, optimizer, gamma, next_value)
    value, of_value = value.minimize(value_loss, optimizer)
    losses = {"value_loss": of_value["loss"], "actor_loss": of_actor["loss"]}
    return actor, critic, value, metrics | losses


def cql_update(
    learner: Learner,
    batch: Transition,
    next_action: Any,
    tried: Any,
    log_density: Array,
    *,
    q: Critic,
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    conservative_weight: ArrayLike = 1.0,
) -> tuple[Learner, Metrics]:
    """Take a step on the TD error, and on the critics' `losses.conservative_gap`.

    Args:
        learner: The critics. They regress on the lowest of their targets.
        batch: Transitions `[batch]`.
        next_action: The policy's action at `next_obs`.
        tried: Other actions at `obs`, `[tries, batch, ...]`.
        log_density: `[tries, batch]`, at which those were drawn.
        q: The critics' function.
        optimizer: The transform that `learner` was created with.
        gamma: The discount, a scalar or `[batch]`.
        conservative_weight: The weight of the gap.

    Returns:
        The learner, and the metrics of `critic_update` with the mean `"conservative_gap"`.
    """
    batch = as_batch(batch)
    next_action = as_rows(next_action, len(batch.done), "next_action")
    next_q = _values(q, learner.target_params, batch, batch.next_obs, next_action)
    target = backed_up(batch, discounts(batch, gamma), next_q.min(axis=-1), None)
    shape = len(jax.tree.leaves(tried)[0]), len(batch.done)
    log_density = as_shape(log_density, shape, jnp.float32, "log_density")

    def loss(params: Any) -> tuple[Array, Metrics]:
        logged = _values(q, params, batch, batch.obs, batch.action)
        others = jax.vmap(lambda x: _values(q, params, batch, batch.obs, x)[:, 0])(tried)
        gap = conservative_gap(logged[:, 0], others, log_density)
        td_loss, metrics = regress(batch, logged, target, "mse")
        penalty = conservative_weight * batch.mean(gap.sum(axis=-1))
        return td_loss + penalty, metrics | {"conservative_gap": gap.mean()}

    return learner.minimize(loss, optimizer)


def _values(q: Critic, params: Any, batch: Transition, obs: Any, action: Any) -> Array:
    """Return `[batch, 1, critics]`."""
    values = q(params, obs, action)
    return by_critic(values, batch, twin=values.ndim > 1)


def _regressed(
    critic: Learner, batch: Transition, q: Critic, optimizer: Any, gamma: Any, next_value: Array
) -> tuple[Learner, Metrics]:
    target = backed_up(batch, discounts(batch, gamma), next_value, None)
    forward = forward_of(lambda params: _values(q, params, batch, batch.obs, batch.action), None)
    return critic.fit(forward, lambda values: regress(batch, values, target, "mse"), optimizer)
