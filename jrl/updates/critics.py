"""The Q functions of a team: one for all, or one for each agent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.networks.calls import Ensemble, Group, Mode, Network, Pass
from jrl.spaces.definitions import is_per_agent
from jrl.updates.groups import living


@dataclass
class Critics(Network):
    """From `(obs, joint action)` to values `[batch, time, columns, ...]`.

    There is a column for each agent if these differ in their critics or their world states, and
    otherwise one. What the dead do is not shown.

    Attributes:
        member: One critic, from `(world state, joint action)`.
        per_agent: Each agent has its own variables and reward. Otherwise rewards are summed.
    """

    member: Network
    groups: Mapping[str, int]
    per_agent: bool

    @property
    def recurrent(self) -> bool:
        return self.member.recurrent

    def init(self, key: Array) -> Any:
        return self._ensemble.init(key)

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        obs, rest = inputs[0], (carry, starts, key, mode)
        state, action = self._seen(inputs, axis=2)
        if self._has_own_states(obs):
            action = jax.tree.map(lambda x: x[:, :, None].repeat(self._agents, axis=2), action)
            copies = variables if self.per_agent else jax.tree.map(lambda x: x[None], variables)
            result = Group(self.member, 1)(copies, (state, action), *rest)
            kept = result.state if self.per_agent else jax.tree.map(lambda x: x[0], result.state)
            return result._replace(state=kept)
        return self._ensemble(variables, (state, action), *rest)

    def of_agent(self, agent: Array, variables: Any, inputs: Any, carry: Any) -> tuple[Any, ...]:
        """Return the variables, the rows of inputs and the carry with which `member` serves one."""
        (state, action), own_state = self._seen(inputs, axis=1), self._has_own_states(inputs[0])
        variables = jax.tree.map(lambda x: x[agent] if self.per_agent else x, variables)
        state = jax.tree.map(lambda x: x[:, agent] if own_state else x, state)
        carry = jax.tree.map(lambda x: x[:, agent] if self.are_apart(inputs[0]) else x, carry)
        return variables, (state, action), carry

    def credit(self, obs: Any, by_group: Mapping[str, Array], rates: Array | None = None) -> Array:
        """Return what each column earns, `[rows, columns]`, from what agents earn at `rates`."""
        own = jnp.concatenate([by_group[group] for group in self.groups], axis=1)
        own = own if rates is None else rates[None] * own
        if self.per_agent:
            return own
        return own.sum(axis=1, keepdims=True).repeat(self.columns(obs), axis=1)

    def are_apart(self, obs: Any) -> bool:
        """Whether each agent has a column."""
        return self.per_agent or self._has_own_states(obs)

    def columns(self, obs: Any) -> int:
        return self._agents if self.are_apart(obs) else 1

    @property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.member, self._agents if self.per_agent else None)

    @property
    def _agents(self) -> int:
        return sum(self.groups.values())

    def _has_own_states(self, obs: Any) -> bool:
        return is_per_agent(obs.get("state"), self.groups)

    def _seen(self, inputs: Any, axis: int) -> tuple[Any, Any]:
        obs, action = inputs
        state = obs.get("state", obs["agents"])
        if self._has_own_states(obs):
            state = jax.tree.map(lambda *x: jnp.concatenate(x, axis), *map(state.get, self.groups))
        return state, {group: living(obs, group, action[group]) for group in self.groups}
