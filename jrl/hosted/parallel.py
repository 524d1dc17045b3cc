"""A PettingZoo parallel env as a team."""

from collections import defaultdict
from typing import Any

import numpy as np
from gymnasium import spaces

from jrl.hosted.grouping import groups_of
from jrl.hosted.units import Masks, Outcome, Unit, as_action, blank, is_number, kept, row_of


class Parallel(Unit):
    """Agents named alike that have the same spaces form a group. One that is not there is dead."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.members = groups_of(
            env.possible_agents, lambda x: (env.observation_space(x), env.action_space(x))
        )
        self.groups = {group: len(agents) for group, agents in self.members.items()}
        self.action_space = spaces.Dict(
            {g: env.action_space(x[0]) for g, x in self.members.items()}
        )

    def reset(self, seeds: list[int]) -> list[Any]:
        obs, infos = self.env.reset(seed=seeds[0])
        self.masked = {
            group: Masks(self.env.observation_space(agents[0]), infos.get(agents[0], {}))
            for group, agents in self.members.items()
        }
        parts = {"agents": spaces.Dict({group: x.space for group, x in self.masked.items()})}
        self.has_state = getattr(self.env, "state_space", None) is not None
        state = {"state": self.env.state_space} if self.has_state else {}
        self.observation_space = spaces.Dict(parts | state)
        return [self._observe(obs, infos, self.env.agents)]

    def receive(self) -> list[Outcome]:
        present = list(self.env.agents)
        actions = {
            agent: as_action(self.action_space[group], row_of(self.actions[0][group], index))
            for group, agents in self.members.items()
            for index, agent in enumerate(agents)
            if agent in present
        }
        obs, rewards, terminations, truncations, infos = self.env.step(actions)
        cut = [x for x in present if truncations.get(x) and not terminations.get(x)]
        going = [x for x in self.env.agents if not (terminations.get(x) or truncations.get(x))]
        reward = {g: [rewards.get(x, 0.0) for x in agents] for g, agents in self.members.items()}
        first = final = self._observe(obs, infos, going or cut)
        info = _mean(infos)
        if not going:
            final = kept(final)
            obs, infos = self.env.reset()
            first = self._observe(obs, infos, self.env.agents)
        return [Outcome(first, reward, not (going or cut), bool(cut) and not going, final, info)]

    def _observe(self, obs: Any, infos: Any, alive: list[Any]) -> Any:
        def views(group: str) -> Any:
            masked = self.masked[group]
            each = [
                masked(obs[x], infos.get(x, {})) if x in obs else blank(masked.space)
                for x in self.members[group]
            ]
            return _stack(masked.space, each)

        return {
            "agents": {group: views(group) for group in self.members},
            "alive": {g: np.array([x in alive for x in xs]) for g, xs in self.members.items()},
        } | ({"state": self.env.state()} if self.has_state else {})


def _stack(space: Any, values: list[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _stack(inner, [x[key] for x in values]) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_stack(inner, [x[i] for x in values]) for i, inner in enumerate(space))
    return np.stack([np.reshape(x, space.shape) for x in values])


def _mean(infos: dict[Any, Any]) -> dict[str, float]:
    """Return the mean of each number over the agents that report it."""
    found = defaultdict(list)
    for info in (info for info in infos.values() if isinstance(info, dict)):
        for name in (name for name in info if is_number(info[name])):
            found[name].append(info[name])
    return {name: float(np.mean(values)) for name, values in found.items()}
