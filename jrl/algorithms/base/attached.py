"""Calling the hooks of an algorithm's add-ons, one add-on after another."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.addon import Addon, Context
from jrl.algorithms.base.state import Lesson
from jrl.algorithms.parts.steps import as_windows, first_steps
from jrl.algorithms.parts.team_view import TeamView
from jrl.core.inputs import as_shape
from jrl.networks.memory import split_time
from jrl.spaces.conforming import conform
from jrl.transition import Transition, cut_up
from jrl.updates.learner import Metrics, checked_loss

# The hooks that not all algorithms call, each with some that do.
_CALLERS = {"with_targets": "PPO, MAPPO", "actor_loss": "SAC, MADDPG"}


def addons_of(algo: Any) -> dict[str, Addon]:
    """Return the add-ons by the names of their states and settings: `rnd`, then `rnd2`."""
    return {type(x).__name__.lower() + _number(algo, i): x for i, x in enumerate(algo.addons)}


def check(algo: Any) -> None:
    """Refuse an add-on whose change the algorithm would ignore."""
    for addon in algo.addons:
        needs = [hook for hook in _CALLERS if _overrides(addon, hook)]
        if needs and not set(needs) & set(algo._addon_hooks):
            others = ", ".join(_CALLERS[hook] for hook in needs)
            raise ValueError(
                f"{type(addon).__name__} changes what a policy climbs through {' or '.join(needs)}"
                f", which {type(algo).__name__} does not call. Use {others} or their kin."
            )


def started(algo: Any, key: Array, state: Any) -> Any:
    """Return a fresh `state` with those of the add-ons."""
    own = {
        name: addon.initial_state(_key(key, index), Context(algo, state, None))
        for index, (name, addon) in enumerate(addons_of(algo).items())
    }
    return state.replace(addons=own or None)


def observed(algo: Any, state: Any, steps: Transition) -> Any:
    """Return `state` once the add-ons have seen these fresh steps."""
    own = {name: x.observe(context, _rows(steps)) for name, x, context in _each(algo, state)}
    return _with(state, own)


def learned(algo: Any, key: Array, state: Any, batch: Transition) -> tuple[Any, Metrics]:
    """Return `state` after each add-on's own step on `batch`, and their metrics."""
    # Without memory, the later steps of a window only serve the algorithm's n-step target.
    own, metrics, steps = {}, Metrics(), as_windows(batch) if algo.recurrent else first_steps(batch)
    for index, (name, addon, context) in enumerate(_each(algo, state)):
        own[name], more = addon.learn(_key(key, index), context, _rows(steps))
        metrics = joined(metrics, _numbered(algo, index, more))
    return _with(state, own), metrics


def rewarded(algo: Any, state: Any, steps: Transition) -> Transition:
    """Return `steps` with the rewards that the algorithm is to learn from."""
    for _, addon, context in _each(algo, state):
        rows, name = _rows(steps), f"{type(addon).__name__}.reward"
        reward = conform(addon.reward(context, rows), state.spec.reward, rows.done.shape, name)
        is_flat = steps.terminated.ndim == 1
        steps = steps.replace(reward=reward if is_flat else split_time(reward, steps.done.shape))
    return steps


def with_targets(algo: Any, state: Any, rollout: Transition, reward: Any) -> Transition:
    """Return `rollout` with the add-ons' extras, and with the env's `reward` again for them."""
    rollout = rollout.replace(reward=reward) if algo.addons else rollout
    if not any(_overrides(addon, "with_targets") for addon in algo.addons):
        return rollout
    if "advantage" not in rollout.extras:
        raise ValueError(f'Add-ons need an "advantage" from {type(algo).__name__}.with_targets.')
    shape, unit = rollout.extras["advantage"].shape, algo._reward_unit(state)
    extras = rollout.extras | {"advantage": rollout.extras["advantage"] * unit}
    for _, addon, context in _each(algo, state):
        extras |= addon.with_targets(context, rollout.replace(extras=dict(extras)))
        extras["advantage"] = as_shape(extras["advantage"], shape, jnp.float32, "The advantage")
    # The history's explained variance is about the critic's own error.
    own = {"value_error": rollout.extras["advantage"]}
    return rollout.replace(extras=extras | own | {"advantage": extras["advantage"] / unit})


def extra_loss(algo: Any, lesson: Lesson, params: Any) -> tuple[Any, Metrics]:
    """Return the sum of the algorithm's `extra_loss` and its add-ons', with all their metrics."""
    total, metrics = checked_loss(algo.extra_loss(lesson, params))
    for index, (_, addon, context) in enumerate(_each(algo, lesson.state)):
        loss, more = checked_loss(addon.extra_loss(context, lesson, params))
        total, metrics = total + loss, joined(metrics, _numbered(algo, index, more))
    return total, metrics


def extra_actor_loss(algo: Any, lesson: Lesson, joint: dict[str, Array]) -> Array:
    """Return the sum `[rows]` of the algorithm's `extra_actor_loss` and its add-ons' losses."""
    shape, view = lesson.discount.shape, TeamView(lesson.state.spec)
    total = as_shape(algo.extra_actor_loss(lesson, joint), shape, jnp.float32, "extra_actor_loss")
    for _, addon, context in _each(algo, lesson.state):
        obs = lesson.batch.obs if view.spec.team else view.ungrouped(lesson.batch.obs["agents"])
        loss = addon.actor_loss(context, context.world(obs), view.joined(joint))
        total += as_shape(loss, shape, jnp.float32, f"{type(addon).__name__}.actor_loss")
    return total


def joined(metrics: Metrics, more: Metrics) -> Metrics:
    for name in metrics.keys() & more.keys():
        raise ValueError(f"The history has {name!r} already. Rename that metric of the add-on.")
    return metrics | more


def _each(algo: Any, state: Any) -> Iterator[tuple[str, Addon, Context]]:
    addons, own = addons_of(algo), state.addons or {}
    if addons.keys() != own.keys():
        raise ValueError(
            f"The state was made with the add-ons {list(own)}, but {type(algo).__name__} has "
            f"{list(addons)}. To change them, give the run to train as start_from."
        )
    # Rows are standardised already, so the algorithm's methods must leave them as they are.
    state = state.replace(observations=None)
    return ((name, addon, Context(algo, state, own[name])) for name, addon in addons.items())


def _with(state: Any, own: dict[str, Any]) -> Any:
    return state.replace(addons=own or None)


def _rows(steps: Transition) -> Transition:
    return cut_up(as_windows(steps))


def _key(key: Array, index: int) -> Array:
    """Far from the children that the algorithm takes, so that its own draws stay as they are."""
    return jax.random.fold_in(key, 2**30 + index)


def _number(algo: Any, index: int) -> str:
    kinds = [type(addon).__name__.lower() for addon in algo.addons[: index + 1]]
    return str(count) if (count := kinds.count(kinds[-1])) > 1 else ""


def _numbered(algo: Any, index: int, metrics: Metrics) -> Metrics:
    return {name + _number(algo, index): x for name, x in metrics.items()}


def _overrides(addon: Addon, hook: str) -> bool:
    return getattr(type(addon), hook) is not getattr(Addon, hook)
