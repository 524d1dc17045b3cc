"""The step of proximal policy optimisation."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core import mesh
from jrl.core.inputs import as_shape
from jrl.distributions import distribution
from jrl.distributions.objects import sample_space
from jrl.losses import clipped_surrogate_loss
from jrl.masks import action_mask
from jrl.spaces import Discrete
from jrl.spaces.conforming import conform
from jrl.spaces.converting import as_spaces
from jrl.transition import as_rows, share, weighted_mean
from jrl.updates.learner import Learner, Metrics, TrainApply, forward_of

# The least divisor of advantages, as a share of the targets' size or of 1, whichever is less. It
# rises to the second share as the targets all become equal, when one rare miss would dominate.
_FLOOR, _FLOOR_IF_EQUAL = 0.1, 0.3
# As in Stable-Baselines3, learning stops somewhat past the target.
_KL_MARGIN = 1.5


class PPOBatch(NamedTuple):
    """Steps of a rollout, with their targets. Every leaf has a leading batch axis.

    Attributes:
        obs: Any pytree. An `"action_mask"` in it limits the policy.
        action: Indices `[batch]`, or Gaussian samples `[batch, width]` before any clipping.
        log_prob: `[batch]`, of `action` under the policy that took it.
        advantage: `[batch]`, such as `jrl.losses.gae` gives.
        target: `[batch]`, for the value: the advantage plus the value at the time.
    """

    obs: Any
    action: Any
    log_prob: Any
    advantage: Any
    target: Any


def ppo_update(
    learner: Learner,
    batch: PPOBatch,
    *,
    apply: Callable[[Any, Any], tuple[Array, Array | None]],
    optimizer: optax.GradientTransformation,
    clip_range: ArrayLike = 0.2,
    vf_coef: ArrayLike = 0.5,
    ent_coef: ArrayLike = 0.0,
    normalize_advantage: bool = True,
    weight: Array | None = None,
    space: Any = None,
    train_apply: TrainApply | None = None,
) -> tuple[Learner, Metrics]:
    """Take one optimizer step on PPO's clipped loss, the value's squared error and the entropy.

    Args:
        learner: The network's params and optimizer state. It needs no target.
        batch: One minibatch.
        apply: `apply(params, obs) -> (logits [batch, actions], value [batch])`. An actor alone
            gives None for the value.
        optimizer: The transform that `learner` was created with.
        clip_range: How far from 1 a probability ratio still earns a gradient.
        vf_coef, ent_coef: The weights of the value's loss and of the entropy.
        normalize_advantage: Give the batch's advantages mean 0 and deviation 1. The divisor has a
            floor of at most 0.3, which shrinks with small targets, so that noise stays small.
        weight: Each row's weight in the loss, `[batch]`.
        space: Any action space but one `Discrete` from 0. `apply` then gives the outputs that
            `jrl.distributions.distribution` takes, and `batch.action` holds its samples.
        train_apply: As in `dqn_update`.

    Returns:
        The learner, and the scalars `"loss"`, `"policy_loss"`, `"value_loss"`, `"entropy"`,
        `"approx_kl"` and `"clip_fraction"`.
    """
    rows = len(batch.advantage)
    obs = as_rows(batch.obs, rows, "obs")
    old_log_prob, advantage, target = (
        as_shape(getattr(batch, name), (rows,), jnp.float32, name)
        for name in ("log_prob", "advantage", "target")
    )
    weight = None if weight is None else as_shape(weight, (rows,), jnp.float32, "weight")
    mean = functools.partial(weighted_mean, weight=weight)
    if normalize_advantage and rows > 1:
        advantage = standardized(advantage, target, weight)

    def loss(result: tuple[Array, Array | None]) -> tuple[Array, Metrics]:
        outputs, value = result
        actions = Discrete(outputs.shape[-1]) if space is None else as_spaces(space)
        policy = distribution(actions, outputs, action_mask(obs))
        log_prob = policy.log_prob(conform(batch.action, sample_space(actions), (rows,), "action"))
        ratio = jnp.exp(log_prob - old_log_prob)
        metrics = ratio_metrics(log_prob - old_log_prob, clip_range) | {
            "policy_loss": mean(clipped_surrogate_loss(ratio, advantage, clip_range)),
            "entropy": mean(policy.entropy()),
        }
        total = metrics["policy_loss"] - ent_coef * metrics["entropy"]
        if value is None:
            return total, metrics
        value_loss = mean((target - as_shape(value, (rows,), jnp.float32, "value")) ** 2)
        return total + vf_coef * value_loss, metrics | {"value_loss": value_loss}

    return learner.fit(forward_of(apply, train_apply, obs), loss, optimizer)


def near(value: Array, extras: dict[str, Array], clip_range: ArrayLike | None) -> Array:
    """Return `value`, within any `clip_range` of the `extras`' `"value"` before the updates."""
    if clip_range is None:
        return value
    return extras["value"] + jnp.clip(value - extras["value"], jnp.negative(clip_range), clip_range)


def until_kl(before: Any, after: Any, metrics: Metrics, target_kl: Any) -> tuple[Any, Metrics]:
    """Return the state `after` a step, unless the policy had already moved too far for one.

    The state `before` is then kept and marked as `stopped`, so that later steps are undone too.
    """
    if target_kl is None:
        return after, metrics
    stopped = before.stopped | (metrics["approx_kl"] > _KL_MARGIN * target_kl)
    state = jax.tree.map(functools.partial(jnp.where, stopped), before, after)
    return state.replace(stopped=stopped), metrics | {"skipped_updates": jnp.float32(stopped)}


def ratio_metrics(log_ratio: Array, clip_range: ArrayLike) -> Metrics:
    """Return how far a policy has moved from the one that acted."""
    change = jnp.exp(log_ratio) - 1
    clipped = jnp.abs(change) > clip_range
    return {"approx_kl": (change - log_ratio).mean(), "clip_fraction": clipped.mean()}


def normalized(advantage: Array, target: Array, weight: Array | None) -> Array:
    """Like `standardized`, once advantages that vary more than their targets have been shrunk.

    The rest is the critic's error. Once a task is solved and every target is the same,
    standardising would otherwise blow that error up until it undoes the policy.
    """
    if advantage.size == 1:
        return advantage

    def scaled(advantage: Array, target: Array, weight: Array | None) -> Array:
        spread, signal = (_deviation(x, weight) for x in (advantage, target))
        return standardized(advantage * jnp.minimum(signal / (spread + 1e-30), 1), target, weight)

    # Each device takes all rows, which is cheaper than a collective for each of these sums.
    return mesh.on_each(scaled, mesh.WHOLE, mesh.WHOLE)(advantage, target, weight)


def standardized(advantage: Array, target: Array, weight: Array | None) -> Array:
    """Return advantages of mean 0 and, unless they are only noise, deviation 1."""
    size = jnp.minimum(jnp.sqrt(_average(target**2, weight)), 1)
    floor = jnp.maximum(_FLOOR * size, _FLOOR_IF_EQUAL * size - _deviation(target, weight))
    divisor = jnp.maximum(_deviation(advantage, weight), floor) + 1e-8
    return (advantage - _average(advantage, weight)) / divisor


def _deviation(x: Array, weight: Array | None) -> Array:
    return jnp.sqrt(_average((x - _average(x, weight)) ** 2, weight))


def _average(x: Array, weight: Array | None) -> Array:
    return x.mean() if weight is None else share((weight * x).sum(), weight.sum())
