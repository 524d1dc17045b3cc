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
from jrl.updates.groups import living
from jrl.updates.learner import Learner, Metrics, TrainApply, forward_of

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
        optimizer, gamma, double, loss, train_apply: As in `dqn_update`.

    Returns:
        The learner, and the scalars `"loss"` and `"q"` with `"td_error"` `[batch]`.
    """
    batch = as_batch(batch)
    chooser = apply(learner.params if double else learner.target_params, batch.next_obs)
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
        q, collections = forward_of(apply, train_apply, obs)(params)
        return mixed(params, q, obs, action), collections

    return critic_update(
        learner,
        batch.replace(action=action, reward=reward),
        greedy_actions(chooser, batch.next_obs),
        apply=lambda params, obs, action: mixed(params, apply(params, obs), obs, action),
        train_apply=train,
        optimizer=optimizer,
        gamma=gamma,
        loss=loss,
    )


def greedy_actions(q: dict[str, Array], obs: Any) -> dict[str, Array]:
    """Return each agent's best allowed action."""
    return {g: masked_argmax(x, action_mask(obs["agents"][g])) for g, x in q.items()}


def team_value(
    params: Any, q: dict[str, Array], obs: Any, action: dict[str, Array], mixer: Mixer | None
) -> Array:
    """Return the value `[batch, 1]` of a joint action, or with no mixer each agent's."""
    values = {group: pick(x, action[group]) for group, x in q.items()}
    if mixer is None:
        # A dead agent's value is what carries the team's later rewards back to its actions.
        return jnp.concatenate(list(values.values()), axis=1)
    joined = jnp.concatenate([living(obs, group, x) for group, x in values.items()], axis=1)
    return as_shape(mixer(params, joined, obs), (len(joined), 1), jnp.float32, "The mixer's value")
