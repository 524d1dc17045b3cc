"""A team's Q functions: one or several, for the whole team or for each agent."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.recall import Pass, Recalled, bare, forward
from jrl.algorithms.parts.team_view import TeamView, for_all
from jrl.networks.memory import is_recurrent
from jrl.spaces.definitions import width
from jrl.updates.team_critics import for_each_agent, world_state


@dataclass
class Critics:
    """Observations and actions are in the terms of `view`.

    With `copies`, values have an axis of that length after the batch and any agents. `key` serves a
    network that draws random numbers even when it is not learning.
    """

    network: nn.Module
    view: TeamView
    copies: int | None
    per_agent: bool
    key: Array

    def one(self, params: Any, state: Any, action: dict[str, Array]) -> Array:
        """Return one agent's or the whole team's values of a world state."""
        return self._pass(params, state, action, self.key).outputs

    def train(self, params: Any, state: Any, action: dict[str, Array], key: Array) -> Any:
        """Like `one`, in training mode and with the new collections."""
        outputs, _, collections = self._pass(params, state, action, key, learning=True)
        return outputs, collections

    def values(self, params: Any, obs: Any, action: dict[str, Array]) -> Array:
        """Return all values of observations, with an axis of agents where these differ.

        They have no dropout.
        """
        state, own_state = world_state(obs, self.view.groups)
        plain = replace(self, network=self.network.clone(dropout=None))
        return for_each_agent(plain.one, self.per_agent, own_state)(params, state, action)

    def remember(self, params: Any, obs: Any) -> Any:
        """Return the carry after one step of `recalled` observations."""
        state, own_state = world_state(obs, self.view.groups)
        rows, view = len(jax.tree.leaves(state)[0]), self.view
        idle = {g: jnp.zeros((rows, width(view.actions[g]))) for g in view.groups}

        def carry(params: Any, state: Any, action: dict[str, Array]) -> Any:
            return self._pass(params, state, action, self.key).carry

        return for_each_agent(carry, self.per_agent, own_state)(params, state, idle)

    def recalled(self, obs: Any, carry: Any, starts: Any, shape: Any) -> Any:
        """Return the world state of `obs`, with its memory if the network has any."""
        if not is_recurrent(self.network):
            return obs["state"]
        state, own_state = world_state(obs, self.view.groups)
        if not (own_state or self.per_agent):
            return Recalled(state, carry, starts, shape)
        state = state if own_state else for_all(state, self.view.agents)
        return self.view.split(Recalled(state, carry, for_all(starts, self.view.agents), shape))

    def _pass(
        self, params: Any, state: Any, action: Any, key: Array, learning: bool = False
    ) -> Pass:
        inputs: Any = self.view.unwrap(bare(state)), self.view.join(action)
        axes = None
        if isinstance(state, Recalled):
            inputs, axes = state.replace(obs=inputs), Recalled(None, 1, None, state.shape)
        apply = partial(forward, self.network, learning=learning)
        if not self.copies:
            return apply(params, inputs, key)
        keys = jax.random.split(key, self.copies)
        return jax.vmap(apply, (0, axes, 0), Pass(1, 1, 0))(params, inputs, keys)
