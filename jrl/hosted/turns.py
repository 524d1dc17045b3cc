"""A PettingZoo AEC env as a game."""

from typing import Any

import numpy as np
from gymnasium import spaces

from jrl.hosted.chance import Chance
from jrl.hosted.layers import layers_of
from jrl.hosted.terms import Outcome, Terms
from jrl.hosted.units import Unit
from jrl.hosted.values import as_action
from jrl.hosted.views import View


class Turns(Unit):
    """A step is one move. The seats are the env's `possible_agents`, in their order."""

    def __init__(self, env: Any, terms: Terms) -> None:
        super().__init__(env)
        self._agents = list(env.possible_agents)
        first, *others = ((env.observation_space(x), env.action_space(x)) for x in self._agents)
        if any(each != first for each in others):
            env.close()
            raise ValueError(
                "The PettingZoo env takes turns, so one policy must fit all its seats, but their "
                "spaces differ. Pad them alike, or use its parallel_env() for a team."
            )
        self.seats, self.action_space, view = len(self._agents), first[1], View(*first, terms)
        self.views, self._is_dict = {"": view}, isinstance(view.space, spaces.Dict)
        parts = dict(view.space) if self._is_dict else {"observation": view.space}
        self.observation_space = spaces.Dict(parts | {"seat": spaces.Discrete(self.seats)})
        self.chance = Chance(0, [*layers_of(env), *self.cores, first[0]], terms.reseeded)

    def reset(self, seed: int | None) -> list[Any]:
        seed = self.chance.episode(seed)
        with self.chance:
            self.env.reset(seed=seed)
            return [self._observe()]

    def receive(self) -> list[Outcome]:
        env, mover = self.env, self.env.agent_selection
        with self.chance:
            env.step(as_action(self.action_space, self.actions[0]))
            rewards = np.array([env.rewards.get(x, 0.0) for x in self._agents], np.float32)
            info, seen = dict(env.infos.get(mover) or {}), self._observe()
            is_over = all(map(self._is_out, env.agents))
            is_cut = is_over and not all(env.terminations[x] for x in env.agents)
            # A player who is out has to pass once more.
            while not is_over and self._is_out(env.agent_selection):
                env.step(None)
                seen = self._observe()
        first = self.reset(None)[0] if is_over else seen
        return [Outcome(first, rewards, is_over and not is_cut, is_cut, seen, info)]

    def _is_out(self, agent: Any) -> bool:
        return bool(self.env.terminations[agent] or self.env.truncations[agent])

    def _observe(self) -> dict[str, Any]:
        mover = self.env.agent_selection
        seen = self.views[""](self.env.observe(mover), self.env.infos.get(mover) or {})
        seat = {"seat": np.int64(self._agents.index(mover))}
        return (seen if self._is_dict else {"observation": seen}) | seat
