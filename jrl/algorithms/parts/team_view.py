"""An environment as the team updates see it. One agent is a team of one."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.distributions import to_unit
from jrl.masks import without_mask
from jrl.networks.features import flatten
from jrl.spaces import Box, Spec, zeros
from jrl.spaces.choices import one_hot
from jrl.spaces.definitions import Space, is_per_agent, map_spaces, one_agent, width, with_agents
from jrl.transition import Transition

SOLO, TEAM = "agent", "team"


class Sight(NamedTuple):
    """For each group: the spec of one member, their number, and what they `see` of rows of obs."""

    specs: dict[str, Spec]
    sizes: dict[str, int]
    see: Callable[[Any], dict[str, Any]]


def for_all(tree: Any, agents: int) -> Any:
    """Give leaves `[batch, ...]` to every agent, as `[batch, agents, ...]`."""
    return jax.tree.map(
        lambda x: jnp.broadcast_to(x[:, None], (len(x), agents, *x.shape[1:])), tree
    )


def split(values: Array, sizes: dict[str, int]) -> dict[str, Array]:
    """Cut `[..., agents]` into groups of these sizes. A single column serves all agents."""
    *cuts, agents = itertools.accumulate(sizes.values())
    values = jnp.broadcast_to(values, (*values.shape[:-1], agents))
    return dict(zip(sizes, jnp.split(values, cuts, axis=-1), strict=True))


def check_cooperative(what: str, spec: Spec, instead: str) -> None:
    """Refuse an env whose agents do not all want the sum of their rewards to rise."""
    if not spec.cooperative:
        raise ValueError(
            f"{what} sums all rewards, but {spec.name} is competitive, not cooperative. "
            f"Use {instead}."
        )


class TeamView:
    """Converts to and from the updates' terms.

    There, every observation has a world state, and actions are `{group: [batch, agents, width]}`:
    one-hot if discrete, and in -1..1 if continuous, so that noise and networks fit any bounds.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.groups = spec.groups or {SOLO: 1}
        self.agents = sum(self.groups.values())
        self.observations = (
            spec.observation["agents"] if spec.team else {SOLO: with_agents(spec.observation, 1)}
        )
        self.actions = spec.action if spec.team else {SOLO: with_agents(spec.action, 1)}

    def agent_action(self, group: str) -> Any:
        """Return the action space of one agent of `group`."""
        return one_agent(self.actions[group])

    def state_spaces(self) -> Any:
        """Return the spaces of the world state that one critic reads."""
        if not self.spec.team:
            return without_mask(self.spec.observation)
        state = self.spec.observation.get("state")
        if state is None:
            return Box(-np.inf, np.inf, (width(self._unmasked(self.observations)),))
        if not is_per_agent(state, self.groups):
            return state
        shapes = {g: map_spaces(lambda space: space.shape[1:], state[g]) for g in self.groups}
        if len(set(map(str, shapes.values()))) > 1:
            raise ValueError(
                f"A per-agent world state needs one shape for all groups, but {self.spec.name} "
                f"has {shapes}. Give them one layout, or one shared state."
            )
        return one_agent(state[next(iter(self.groups))])

    def observe(self, obs: Any) -> dict[str, Any]:
        """Return `{"agents": ..., "state": ...}`, with all views joined as a default state."""
        if not self.spec.team:
            # In a tuple, since a dict keyed by the groups' names is a state for each agent.
            return {"agents": self._grouped(obs), "state": (without_mask(obs),)}
        if "state" in obs:
            return obs
        return obs | {
            "state": flatten(self._unmasked(self.observations), self._unmasked(obs["agents"]))
        }

    def whole_state(self, obs: Any) -> tuple[Any, Any]:
        """Return the spaces and the value of one world state for all: the agents' own, joined."""
        spaces, state = self.spec.observation.get("state"), self.observe(obs)["state"]
        if not is_per_agent(spaces, self.groups):
            return self.state_spaces(), state
        return Box(-np.inf, np.inf, (width(spaces),)), flatten(spaces, state)

    def for_agents(self) -> Sight:
        """Each agent sees its own observation."""
        specs = {
            g: Spec(one_agent(self.observations[g]), self.agent_action(g), self.spec.name)
            for g in self.groups
        }
        return Sight(specs, self.groups, lambda obs: obs["agents"])

    def for_one_critic(self) -> Sight:
        """A group of one sees the whole state."""
        spec = Spec(self.whole_state(zeros(self.spec.observation, 1))[0], self.actions)
        return Sight({TEAM: spec}, {TEAM: 1}, lambda x: {TEAM: for_all(self.whole_state(x)[1], 1)})

    def for_each_critic(self) -> Sight:
        """Each agent's critic sees the world state."""

        def see(obs: Any) -> Any:
            if is_per_agent(state := self.observe(obs)["state"], self.groups):
                return state
            return {group: for_all(state, size) for group, size in self.groups.items()}

        spec = Spec(self.state_spaces(), self.actions)
        return Sight(dict.fromkeys(self.groups, spec), self.groups, see)

    def rewards(self, reward: dict[str, Array]) -> Array:
        """Return what each agent learns from, `[..., agents]`: if cooperative, the team's sum."""
        own = jnp.concatenate([reward[group] for group in self.groups], axis=-1)
        return own.sum(-1, keepdims=True).repeat(self.agents, -1) if self.spec.cooperative else own

    def total(self, values: Array) -> Array:
        """Return the value of all agents' summed rewards, from values of `rewards`."""
        return values.mean(axis=-1) if self.spec.cooperative else values.sum(axis=-1)

    def encode(self, action: Any) -> dict[str, Array]:
        """Convert the environment's actions `[batch, ...]`."""

        def part(space: Space, x: Array) -> Array:
            if isinstance(space, Box):
                return to_unit(x, space).reshape(*x.shape[:2], -1)
            return one_hot(space, x)

        return {
            group: jnp.concatenate(
                jax.tree.leaves(map_spaces(part, self.agent_action(group), x)), -1
            )
            for group, x in self._grouped(action).items()
        }

    def ungrouped(self, action: dict[str, Any]) -> Any:
        """Return the environment's actions, from each group's `[batch, agents, ...]`."""
        return action if self.spec.team else jax.tree.map(lambda x: x[:, 0], action[SOLO])

    def transition(self, batch: Transition) -> Transition:
        """Convert transitions `[batch]`."""
        return batch.replace(
            obs=self.observe(batch.obs),
            action=self.encode(batch.action),
            reward=self._grouped(batch.reward),
            next_obs=self.observe(batch.next_obs),
        )

    def as_team(self, batch: Transition) -> Transition:
        """Like `transition`, but the actions stay the env's."""
        return self.transition(batch).replace(action=self._grouped(batch.action))

    def for_critic(self, inputs: tuple[Any, dict[str, Array]]) -> tuple[Any, Array]:
        """Return a state of `observe` in `state_spaces`, and the joint action `[batch, width]`."""
        state, action = inputs
        return state if self.spec.team else state[0], self.joined(action)

    def joined(self, action: dict[str, Array]) -> Array:
        """Return the groups' actions of `encode` as `[batch, width]`."""
        flat = [action[group].reshape(len(action[group]), -1) for group in self.groups]
        return jnp.concatenate(flat, axis=1)

    def _grouped(self, value: Any) -> Any:
        return value if self.spec.team else {SOLO: jax.tree.map(lambda x: x[:, None], value)}

    def _unmasked(self, by_group: dict[str, Any]) -> list[Any]:
        return [without_mask(by_group[group]) for group in self.groups]
