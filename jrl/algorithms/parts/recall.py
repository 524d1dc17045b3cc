"""Memory inside the observation, for updates that know only of single rows."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
from flax import struct
from jax import Array

from jrl.networks.modes import for_acting, for_learning
from jrl.updates.learner import stateless


class Recalled(struct.PyTreeNode):
    """Rows of observations, with what a recurrent network needs to read them in order.

    Attributes:
        carry: The memory before each row, of which a sequence's first is read. None is a fresh one.
        starts: Whether each row begins an episode.
        shape: The number and the length of the sequences. None makes each row one of its own.
    """

    obs: Any
    carry: Any
    starts: Any = None
    shape: tuple[int, ...] | None = struct.field(pytree_node=False, default=None)


class Pass(NamedTuple):
    """A network's outputs for each row, its carry after each sequence, and its collections."""

    outputs: Any
    carry: Any
    collections: Any


def bare(obs: Any) -> Any:
    """Return observations without their memory."""
    return obs.obs if isinstance(obs, Recalled) else obs


def forward(
    network: nn.Module, params: Any, obs: Any, key: Any, learning: bool = False, **rngs: Array
) -> Pass:
    """Apply `network` to plain rows, or if it is recurrent to `Recalled` ones."""
    apply = (
        for_learning(network, key, **rngs)
        if learning
        else stateless(for_acting(network, key, **rngs))
    )
    if not isinstance(obs, Recalled):
        outputs, collections = apply(params, obs)
        return Pass(outputs, None, collections)
    rows = len(jax.tree.leaves(obs.obs)[0])
    count, length = obs.shape or (rows, 1)
    # Agents that share a network come as neighbouring rows.
    agents = rows // (count * length)

    def as_sequences(x: Array) -> Array:
        x = x.reshape(count, length, agents, *x.shape[1:]).swapaxes(1, 2)
        return x.reshape(count * agents, *x.shape[2:])

    def as_rows(x: Array) -> Array:
        x = x.reshape(count, agents, *x.shape[1:]).swapaxes(1, 2)
        return x.reshape(rows, *x.shape[3:])

    inputs, carry, starts = jax.tree.map(as_sequences, (obs.obs, obs.carry, obs.starts))
    carry = jax.tree.map(lambda x: x[:, 0], carry)
    (outputs, carry), collections = apply(params, inputs, carry, starts)
    return Pass(jax.tree.map(as_rows, outputs), carry, collections)
