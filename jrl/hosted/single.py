"""One Gymnasium env."""

from typing import Any

import numpy as np

from jrl.hosted.units import Masks, Outcome, Unit, as_action, is_number, kept


class Single(Unit):
    """`ranges` are those from which attributes of the env are drawn for each episode."""

    def __init__(self, env: Any, ranges: dict[str, tuple[float, float]]) -> None:
        super().__init__(env)
        self.ranges, self.action_space = ranges, env.action_space

    def reset(self, seeds: list[int]) -> list[Any]:
        self.random = np.random.default_rng([*seeds, 1])
        obs, info = self._begin(seeds[0])
        self.masked = Masks(self.env.observation_space, info)
        self.observation_space = self.masked.space
        return [self.masked(obs, info)]

    def receive(self) -> list[Outcome]:
        action = as_action(self.action_space, self.actions[0])
        obs, reward, terminated, truncated, info = self.env.step(action)
        obs = final = self.masked(obs, info)
        if terminated or truncated:
            final, info = kept(final), dict(info)
            obs = self.masked(*self._begin(None))
        return [Outcome(obs, reward, terminated, truncated, final, info)]

    def settings(self) -> dict[str, float]:
        own = vars(self.env.unwrapped).items()
        return {name: x for name, x in own if is_number(x) and not name.startswith("_")}

    def _begin(self, seed: int | None) -> tuple[Any, dict[str, Any]]:
        for name, (low, high) in self.ranges.items():
            whole = isinstance(getattr(self.env.unwrapped, name), int) and not (low % 1 or high % 1)
            drawn = (
                int(self.random.integers(int(low), int(high) + 1))
                if whole
                else self.random.uniform(low, high)
            )
            setattr(self.env.unwrapped, name, drawn)
        return self.env.reset(seed=seed)
