"""The Q networks of a team and their mixer, as one tree of variables."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.agents import Agents
from jrl.algorithms.parts.team_view import TeamView
from jrl.networks.calls import Mode, Network, Pass
from jrl.networks.features import flatten
from jrl.spaces import zeros


@dataclass
class TeamQ(Network):
    """Its variables are `{collection: {"agents": {group: [copies, ...]}, "mixer": ...}}`.

    Attributes:
        mixer: From values and the flat world state to the team's value. Left out, it is the sum.
    """

    view: TeamView
    agents: Agents
    mixer: nn.Module | None = None

    @property
    def recurrent(self) -> bool:
        return self.agents.recurrent

    def init(self, key: Array) -> Any:
        agents_key, mixer_key = jax.random.split(key)
        variables = _by_collection(self.agents.init(agents_key))
        if self.mixer is not None:
            values, obs = jnp.zeros((1, self.view.agents)), zeros(self.view.spec.observation, 1)
            state = flatten(*self.view.whole_state(obs))
            variables["params"]["mixer"] = self.mixer.init(mixer_key, values, state)["params"]
        return variables

    def __call__(
        self, variables: Any, inputs: Any, carry: Any, starts: Array, key: Array, mode: Mode
    ) -> Pass:
        held = {name: each["agents"] for name, each in variables.items()}
        by_group = {g: {k: x[g] for k, x in held.items() if g in x} for g in self.view.groups}
        result = self.agents(by_group, inputs, carry, starts, key, mode)
        return result._replace(state=_by_collection(result.state))

    def mix(self, params: Any, values: Array, obs: Any) -> Array:
        """Return the team's value `[batch]`."""
        if self.mixer is None:
            return values.sum(axis=1)
        state = flatten(*self.view.whole_state(obs))
        return jnp.asarray(self.mixer.apply({"params": params["params"]["mixer"]}, values, state))


def _by_collection(by_group: dict[str, Any]) -> dict[str, Any]:
    names = {name for variables in by_group.values() for name in variables}
    return {
        name: {"agents": {g: x[name] for g, x in by_group.items() if name in x}}
        for name in sorted(names)
    }
