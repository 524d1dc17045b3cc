"""The Q-learning step of a team, whose agents' values a mixer may join into one."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.losses.td import Loss, pick
from jrl.masks import action_mask, masked_argmax
from jrl.spaces.conforming import check_indices
from jrl.transition import Transition, as_batch
from jrl.updates.critic import critic_update
from jrl.updates.learner import Learner, Metrics, Objective, TrainApply, stateless

Mixer = Callable[[Any, Array, Any], Array]
"""`mixer(params, values [batch, agents], obs) -> [batch]`, which rises with each of the values."""


def mixed_q_update(
    learner: Learner,
    batch: Transition,
    *,
    apply: Callable[[Any, Any], dict[str, Array]],
    mixer: Mixer | None,
    optimizer: optax.GradientTransformation,
    gamma: ArrayLike,
    double: bool = False,
    loss: Loss = "mse",
    next_apply: Callable[[Any, Any], dict[str, Array]] | None = None,
    adjust_target: Callable[[Array], Array] | None = None,
    extra_loss: Objective | None = None,
    train_apply: TrainApply | None = None,
) -> tuple[Learner, Metrics]:
    """Take one optimizer step on the team's TD error. `target_params` is left alone.

    Args:
        learner: The params of all agents and of the mixer, in any one pytree.
        batch: `obs` is `{"agents": {group: [batch, agents, ...]}}`, with any `"state"` and
            `"alive"`. `action` and `reward` are `{group: [batch, agents]}`, and a mixer's team
            earns their sum, which may also be given as `[batch]`.
        apply: `apply(params, obs) -> {group: [batch, agents, actions]}`. The order of its groups
            is that of the values that the mixer gets.
        mixer: A `Mixer`, to which a dead agent gives 0. With None, each agent has its own target.
        optimizer, gamma, double, loss, next_apply, extra_loss, train_apply: As in `dqn_update`.
        adjust_target: Given the usual target `[batch, 1 or agents]`, returns the one to use.

    Returns:
        The learner, and the scalars `"loss"` and `"q"` with `"td_error"` `[batch]`.
    """
    batch, next_apply = as_batch(batch), next_apply or apply
    chooser = next_apply(learner.params if double else learner.target_params, batch.next_obs)
    action = {}
    for group, q in chooser.items():
        check_indices(batch.action[group], q.shape[-1], f"action[{group!r}]")
        action[group] = as_shape(batch.action[group], q.shape[:2], jnp.int32, f"action[{group!r}]")
    reward = batch.reward
    if isinstance(reward, Mapping):
        parts = [
            as_shape(reward[g], x.shape, jnp.float32, f"reward[{g!r}]") for g, x in action.items()
        ]
        reward = jnp.concatenate(parts, axis=1)
        reward = reward if mixer is None else reward.sum(axis=1)

    def mixed(params: Any, q: dict[str, Array], obs: Any, action: dict[str, Array]) -> Array:
        return team_value(params, {group: q[group] for group in chooser}, obs, action, mixer)

    def train(params: Any, obs: Any, action: dict[str, Array]) -> tuple[Array, Any]:
        q, collections = (train_apply or stateless(apply))(params, obs)
        return mixed(params, q, obs, action), collections

    return critic_update(
        learner,
        batch.replace(action=action, reward=reward),
        greedy_actions(chooser, batch.next_obs),
        apply=lambda params, obs, action: mixed(params, next_apply(params, obs), obs, action),
        train_apply=train,
        optimizer=optimizer,
        gamma=gamma,
        loss=loss,
        adjust_target=adjust_target,
        extra_loss=extra_loss,
    )


def greedy_actions(q: dict[str, Array], obs: Any) -> dict[str, Array]:
    """Return each agent's best allowed action."""
    return {g: masked_argmax(x, action_mask(obs["agents"][g])) for g, x in q.items()}


def team_value(
    params: Any, q: dict[str, Array], obs: Any, action: dict[str, Array], mixer: Mixer | None
) -> Array:
    """Return the value `[batch]` of a joint action, or with no mixer each agent's."""
    values = jnp.concatenate([pick(x, action[group]) for group, x in q.items()], axis=1)
    if mixer is None:
        # A dead agent's value is what carries the team's later rewards back to its actions.
        return values
    if "alive" in obs:
        values = jnp.where(jnp.concatenate([obs["alive"][g] for g in q], axis=1), values, 0)
    return as_shape(mixer(params, values, obs), values.shape[:1], jnp.float32, "The mixer's value")
