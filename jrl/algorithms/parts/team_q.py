"""The Q networks of a team and their mixer, as one tree of params."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.agents import Agents
from jrl.algorithms.parts.q_policy import choose
from jrl.algorithms.parts.team_view import TeamView
from jrl.networks.features import flatten
from jrl.networks.memory import Step, merge_time
from jrl.spaces import Spec, zeros
from jrl.spaces.choices import to_index
from jrl.transition import Transition


@dataclass
class TeamQ:
    """Its variables are `{collection: {"agents": {group: [copies, ...]}, "mixer": ...}}`.

    Attributes:
        mixer: From values and the flat world state to the team's value. Left out, it is the sum.
    """

    view: TeamView
    agents: Agents
    mixer: nn.Module | None = None

    @classmethod
    def create(cls, algo: Any, spec: Spec, mixer: nn.Module | None = None) -> "TeamQ":
        """Give each group the one-agent network of `algo`."""
        return cls(TeamView(spec), Agents.of(algo, spec), mixer)

    def init(self, key: Array) -> Any:
        agents_key, mixer_key = jax.random.split(key)
        variables = _by_collection(self.agents.init(agents_key))
        if self.mixer is not None:
            values, obs = jnp.zeros((1, self.view.agents)), zeros(self.view.spec.observation, 1)
            state = flatten(*self.view.whole_state(obs))
            variables["params"]["mixer"] = self.mixer.init(mixer_key, values, state)["params"]
        return variables

    def stepper(self, params: Any, key: Array, noisy: bool = False) -> Step:
        """Return the `Step` from the team's observations to `{group: [batch, agents, actions]}`."""
        own = self._by_group(params)
        return lambda obs, carry: self.agents.step(own, key, obs["agents"], carry, noisy=noisy)

    def apply(
        self, params: Any, obs: Any, carry: Any, starts: Any, key: Array, **modes: bool
    ) -> tuple[dict[str, Array], Any]:
        """Return the values of rows that may be sequences, and the new collections."""
        inputs = self.agents.inputs(obs["agents"], carry, starts)
        q, _, collections = self.agents.forward(self._by_group(params), inputs, key, **modes)
        return q, _by_collection(collections)

    def mix(self, params: Any, values: Array, obs: Any) -> Array:
        """Return the team's value `[batch]`."""
        if self.mixer is None:
            return values.sum(axis=1)
        state = flatten(*self.view.whole_state(obs))
        return jnp.asarray(self.mixer.apply({"params": params["params"]["mixer"]}, values, state))

    def choose(self, key: Array, q: dict[str, Array], obs: Any, epsilon: Any) -> dict[str, Array]:
        """Return the env's actions. Each agent explores on its own."""

        def actions(group: str, key: Array) -> Array:
            values, seen = merge_time((q[group], obs["agents"][group]))
            return choose(key, values, seen, epsilon, self.view.agent_action(group)).reshape(
                q[group].shape[:2]
            )

        keys = self.agents.keys(jax.random.fold_in(key, len(q)))
        return {group: actions(group, key) for group, key in keys.items()}

    def indexed(self, batch: Transition) -> Transition:
        """Return `batch` with its actions counted from 0."""
        space = self.view.agent_action
        return batch.replace(action={g: to_index(space(g), x) for g, x in batch.action.items()})

    def _by_group(self, variables: Any) -> dict[str, Any]:
        held = {name: each["agents"] for name, each in variables.items()}
        return {g: {name: x[g] for name, x in held.items() if g in x} for g in self.view.groups}


def _by_collection(by_group: dict[str, Any]) -> dict[str, Any]:
    names = {name for variables in by_group.values() for name in variables}
    return {
        name: {"agents": {g: x[name] for g, x in by_group.items() if name in x}}
        for name in sorted(names)
    }
