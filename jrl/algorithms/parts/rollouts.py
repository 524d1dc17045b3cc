"""Rollouts `[envs, time]`: checking them, applying networks along them, and cutting them up."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.sequences import stored_carry
from jrl.core.inputs import as_shape
from jrl.networks.memory import is_recurrent, merge_time, stepper
from jrl.networks.modes import for_acting, for_learning
from jrl.spaces import Spec
from jrl.transition import Transition, as_batch
from jrl.updates.learner import TrainApply


def as_rollout(rollout: Any, spec: Spec, sequence_length: int | None) -> Transition:
    """Return a clean rollout. A batch of single steps counts as one of length 1."""
    weight = getattr(rollout, "weight", None)
    per_step = (
        weight is not None and sequence_length is None and jnp.asarray(weight).size > len(weight)
    )
    rollout = as_batch(rollout.replace(weight=None) if per_step else rollout, spec)
    if per_step:
        rollout = rollout.replace(
            weight=as_shape(weight, rollout.done.shape, jnp.float32, "weight")
        )
    if rollout.terminated.ndim == 1:
        rollout = jax.tree.map(lambda x: x[:, None], rollout)
    if sequence_length and rollout.terminated.shape[1] % sequence_length:
        raise ValueError(
            f"A rollout of shape {rollout.terminated.shape} cannot be cut into sequences of "
            f"sequence_length {sequence_length}."
        )
    return rollout


def along(network: nn.Module, params: Any, rollout: Transition) -> tuple[Any, Any]:
    """Return the network's outputs `[envs, time, ...]` at `obs` and at `next_obs`."""
    step = stepper(network, params)
    carry = merge_time(stored_carry(rollout)) if is_recurrent(network) else None
    outputs, carry = step(merge_time(rollout.obs), carry)
    both = outputs, step(merge_time(rollout.next_obs), carry)[0]
    return jax.tree.map(lambda x: x.reshape(*rollout.done.shape, *x.shape[1:]), both)


def as_rows(rollout: Transition, sequence_length: int | None) -> Transition:
    """Cut a rollout into rows to shuffle: single steps, or sequences of that length."""
    row = () if sequence_length is None else (sequence_length,)
    steps, weight = rollout.replace(weight=None), rollout.weight
    rows = jax.tree.map(lambda x: x.reshape(-1, *row, *x.shape[2:]), steps)
    if weight is None:
        return rows
    return rows.replace(weight=weight.reshape(-1).repeat(len(rows.terminated) // weight.size))


def single_steps(rows: Transition, recurrent: bool) -> tuple[Transition, Any, Array | None]:
    """Return `rows` as single steps, with the carry and the `starts` that `Agents.inputs` takes."""
    if not recurrent:
        return rows, None, None
    return as_rows(rows, None), merge_time(stored_carry(rows)), _starts(rows)


def as_steps(
    network: nn.Module, rows: Transition, key: Array
) -> tuple[Transition, Any, TrainApply]:
    """Return `rows` as single steps, and the `apply` and the `train_apply` that go with them."""
    acting, learning = for_acting(network, key), for_learning(network, key)
    if not is_recurrent(network):
        return rows, acting, learning
    carry = jax.tree.map(lambda x: x[:, 0], stored_carry(rows))
    inputs = rows.obs, carry, _starts(rows)

    def train_apply(params: Any, _: Any) -> tuple[Any, Any]:
        (outputs, _), collections = learning(params, *inputs)
        return merge_time(outputs), collections

    return (
        as_rows(rows, None),
        lambda params, _: merge_time(acting(params, *inputs)[0]),
        train_apply,
    )


def _starts(rows: Transition) -> Array:
    return jnp.pad(rows.done[:, :-1], ((0, 0), (1, 0)))
