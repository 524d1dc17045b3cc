"""A PettingZoo parallel env as a team."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from jrl.hosted.chance import Chance
from jrl.hosted.grouping import groups_of
from jrl.hosted.layers import layers_of, score_tap
from jrl.hosted.terms import SCORE, Outcome, Terms
from jrl.hosted.units import Unit, checked
from jrl.hosted.values import as_action, blank, fitted, is_number, row_of, stacked
from jrl.hosted.views import View

# RLlib's key for a flag that holds for every agent.
_ALL = "__all__"


class Parallel(Unit):
    """Agents named alike that have the same spaces form a group. One that is not there is dead."""

    def __init__(self, env: Any, terms: Terms) -> None:
        super().__init__(env)
        self.members = groups_of(
            env.possible_agents, lambda x: (env.observation_space(x), env.action_space(x))
        )
        self.groups = {group: len(agents) for group, agents in self.members.items()}
        firsts = {group: agents[0] for group, agents in self.members.items()}
        self.action_space = spaces.Dict({g: env.action_space(x) for g, x in firsts.items()})
        self.views = {
            group: View(env.observation_space(agent), env.action_space(agent), terms, group)
            for group, agent in firsts.items()
        }
        parts = {"agents": spaces.Dict({group: x.space for group, x in self.views.items()})}
        self._state_space = getattr(env, "state_space", None)
        state = {} if self._state_space is None else {"state": self._state_space}
        self.observation_space = spaces.Dict(parts | state)
        layers = layers_of(env)
        sampled = map(env.observation_space, env.possible_agents)
        self.chance = Chance(0, [*layers, *self.cores, *sampled], terms.reseeded)
        self._tap, self._agents = score_tap(layers, terms), set(env.possible_agents)

    def reset(self, seed: int | None) -> list[Any]:
        seed = self.chance.episode(seed)
        with self.chance:
            obs, self._infos = checked(self.env.reset(seed=seed), 2, "reset")
            return [self._observe(obs, self.env.agents)]

    def receive(self) -> list[Outcome]:
        present = list(self.env.agents)
        actions = {
            agent: as_action(self.action_space[group], row_of(self.actions[0][group], index))
            for group, agents in self.members.items()
            for index, agent in enumerate(agents)
            if agent in present
        }
        with self.chance:
            obs, rewards, *flags, self._infos = checked(self.env.step(actions), 5, "step")
            ended, cut_off = map(self._flagged, flags, ("terminations", "truncations"))
            cut = [x for x in present if x in cut_off - ended]
            going = [x for x in self.env.agents if x not in ended | cut_off]
            final = self._observe(obs, going or cut)
        info = _mean(self._infos) | ({SCORE: self._paid(*self._tap.drain())} if self._tap else {})
        first = final if going else self.reset(None)[0]
        ends = not (going or cut), bool(cut) and not going
        return [Outcome(first, self._paid(rewards), *ends, final, info)]

    def _observe(self, obs: Any, alive: list[Any]) -> Any:
        self._check_keys(obs, "observations")
        self._check_keys(dict.fromkeys(alive), "agents")
        for agent in (agent for agent in alive if agent not in obs and agent in self.env.agents):
            raise ValueError(f"The env has {agent!r} among its agents, but no observation for it.")

        def seen(view: View, agent: Any) -> Any:
            if agent not in obs:
                return blank(view.space)
            return view(obs[agent], self._infos.get(agent) or {}, f"observation[{agent!r}]")

        members, space = self.members.items(), self._state_space
        return {
            "agents": {g: stacked([seen(self.views[g], x) for x in xs]) for g, xs in members},
            "alive": {g: np.array([x in alive for x in xs]) for g, xs in members},
        } | ({} if space is None else {"state": fitted(space, self.env.state(), "state")})

    def _paid(self, *steps: Any) -> dict[str, Any]:
        for rewards in steps:
            self._check_keys(rewards, "rewards")
        return {
            group: np.hstack([sum(rewards.get(x, 0.0) for rewards in steps) for x in agents])
            for group, agents in self.members.items()
        }

    def _flagged(self, flags: Any, name: str) -> set[Any]:
        self._check_keys(flags, name, _ALL)
        return self._agents if flags.get(_ALL) else {agent for agent in flags if flags[agent]}

    def _check_keys(self, values: Any, name: str, *others: str) -> None:
        if not isinstance(values, Mapping) or not values.keys() <= self._agents.union(others):
            found = f"the keys {list(values)}" if isinstance(values, Mapping) else repr(values)
            raise ValueError(
                f"The env's {name} must be by agent, under the keys "
                f"{list(self.env.possible_agents)}, and not {found}."
            )


def _mean(infos: dict[Any, Any]) -> dict[str, Any]:
    """Return the mean of each number over the agents that report it."""
    found = defaultdict(list)
    for info in (info for info in infos.values() if isinstance(info, dict)):
        for name in (name for name in info if is_number(info[name])):
            found[name].append(info[name])
    return {name: float(np.mean(values)) for name, values in found.items()}
