"""Rollouts `[envs, time]`: checking them, applying networks along them, and cutting them up."""

from typing import Any

import jax
import jax.numpy as jnp

from jrl.algorithms.parts.steps import stored_carry
from jrl.core.inputs import as_shape
from jrl.networks.calls import Network
from jrl.networks.memory import merge_time, split_time
from jrl.spaces import Spec
from jrl.transition import Transition, as_batch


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


def along(
    network: Network, params: Any, rollout: Transition, part: str | None = None
) -> tuple[Any, Any]:
    """Return the outputs `[envs, time, ...]` at `obs` and at `next_obs`, from each stored carry."""
    obs, next_obs = merge_time((rollout.obs, rollout.next_obs))
    carry = merge_time(stored_carry(rollout, part)) if network.recurrent else None
    outputs, carry, _ = network.step(params, obs, carry)
    return split_time((outputs, network.step(params, next_obs, carry)[0]), rollout.done.shape)


def cut_up(rollout: Transition, sequence_length: int | None) -> Transition:
    """Cut a rollout into rows to shuffle: single steps, or sequences of that length."""
    row = () if sequence_length is None else (sequence_length,)
    steps, weight = rollout.replace(weight=None), rollout.weight
    rows = jax.tree.map(lambda x: x.reshape(-1, *row, *x.shape[2:]), steps)
    if weight is None:
        return rows
    return rows.replace(weight=weight.reshape(-1).repeat(len(rows.terminated) // weight.size))
