"""One Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np

from jrl.hosted.chance import Chance
from jrl.hosted.layers import layers_of, score_tap, take_over
from jrl.hosted.terms import SCORE, Outcome, Terms
from jrl.hosted.units import GOES_ON, Unit, checked, restarted
from jrl.hosted.values import as_action, is_number
from jrl.hosted.views import MASK, View


class Settled(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An env under its terms, alone or in a vector env. Its `info` has its mask and its score."""

    def __init__(self, env: Any, terms: Terms) -> None:
        super().__init__(env)
        layers = layers_of(env)
        take_over(layers, terms)
        self.metadata = dict(env.metadata)  # A vector env writes into it.
        self.chance, self._tap = Chance(0, layers, terms.reseeded), score_tap(layers, terms)
        # As sb3-contrib's MaskablePPO reads them.
        has_masks = not terms.literal and env.has_wrapper_attr("action_masks")
        self._masks = env.get_wrapper_attr("action_masks") if has_masks else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        resets, seed = self._tap and self._tap.resets, self.chance.episode(seed)
        with self.chance:
            given = {"options": options} if options else {}
            obs, info = checked(self.env.reset(seed=seed, **given), 2, "reset")
            goes_on = {GOES_ON: True} if self._tap and self._tap.resets == resets else {}
            return obs, self._with_mask(info) | goes_on

    def step(self, action: Any) -> Any:
        with self.chance:
            *outcome, info = checked(self.env.step(action), 5, "step")
            score = {SCORE: np.sum(self._tap.drain(), dtype=float)} if self._tap else {}
            return *outcome, self._with_mask(info) | score

    def _with_mask(self, info: Any) -> dict[str, Any]:
        return ({MASK: self._masks()} if callable(self._masks) else {}) | dict(info or {})


class Single(Unit):
    """`ranges` are those from which attributes of the env are drawn for each episode."""

    def __init__(self, env: Any, terms: Terms, ranges: dict[str, tuple[float, float]]) -> None:
        super().__init__(Settled(env, terms))
        self._view = View(env.observation_space, env.action_space, terms)
        self.observation_space, self.action_space = self._view.space, env.action_space
        self.views, self.chance, self._ranges = {"": self._view}, self.env.chance, ranges

    def reset(self, seed: int | None) -> list[Any]:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
        return [self._begin(seed)[0]]

    def receive(self) -> list[Outcome]:
        obs, *rest, info = self.env.step(as_action(self.action_space, self.actions[0]))
        obs = self._view(obs, info)
        outcome = Outcome._make([obs, *rest, obs, info])
        done = outcome.terminated or outcome.truncated
        return [restarted(outcome, *self._begin(None)) if done else outcome]

    def settings(self) -> dict[str, float]:
        own = vars(self.env.unwrapped).items()
        return {name: x for name, x in own if is_number(x) and not name.startswith("_")}

    def _begin(self, seed: int | None) -> tuple[Any, dict[str, Any]]:
        for name, (low, high) in self._ranges.items():
            whole = isinstance(getattr(self.env.unwrapped, name), int) and not (low % 1 or high % 1)
            drawn = (
                int(self._random.integers(int(low), int(high) + 1))
                if whole
                else self._random.uniform(low, high)
            )
            setattr(self.env.unwrapped, name, drawn)
        obs, info = self.env.reset(seed=seed)
        return self._view(obs, info), info
