"""One run, with all that can be known of it. What is costly is found when a check asks."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.fields import Role
from jrl.core.frozen import fields_with
from jrl.diagnosis.chance import Chance
from jrl.training import Run

# The evaluations whose mean counts as the end of a run.
LAST = 3


@dataclasses.dataclass
class Case:
    """The functions may raise `MissingCodeError`, for a directory with a user's code."""

    name: str
    history: Mapping[str, np.ndarray]
    get_algo: Callable[[], Algorithm[Any]]
    get_chance: Callable[[], Chance]
    get_run: Callable[[], Run]

    @property
    def algo(self) -> Any:
        return self.get_algo()

    @property
    def chance(self) -> Chance:
        return self.get_chance()

    def curve(self, name: str) -> np.ndarray:
        """Return a metric's finite values from before any divergence, which may be none."""
        if name not in self.history:
            return np.empty(0)
        values = self.history[name][~self.history["diverged"]].astype(float)
        return values[np.isfinite(values)]

    def last(self, name: str) -> float:
        """Return a metric's mean over the end of the run, or NaN."""
        values = self.curve(name)
        return float(values[-_ending(values) :].mean()) if values.size else np.nan

    @property
    def diverged(self) -> bool:
        return bool(self.history["diverged"].any())

    @property
    def is_scored(self) -> bool:
        """Whether it has an env, and not data alone."""
        return "eval_return" in self.history

    @property
    def steps(self) -> int:
        return int(self.history["step"][-1])

    @property
    def rates(self) -> dict[str, float]:
        """The learning rates that are set, by their fields."""
        names = fields_with(Role.LEARNING_RATE, type(self.algo))
        return {k: float(x) for k in names if (x := getattr(self.algo, k)) is not None}

    @property
    def hardly_trained(self) -> bool:
        """Whether all or nearly all of its steps only filled replay."""
        return self.algo.regime().warmup >= 0.9 * self.steps

    @property
    def is_judged(self) -> bool:
        """Whether its return says how well it has learned. That of rivals, summed, does not.

        Nor does an equilibrium's, which leaves a weak opponent unpunished.
        """
        spec = self.chance.spec
        is_shared = spec.cooperative or not spec.team
        return is_shared and not (self.diverged or self.hardly_trained or self.algo.plays_mixed)

    @property
    def stalled(self) -> bool:
        """Whether it ends about as well as random play does, or worse."""
        return self._is_below(0.3 * self.chance.returns.std())

    @functools.cached_property
    def weak(self) -> bool:
        """Whether it ends where random play gets with luck, or worse."""
        if not self.is_scored:
            return False
        returns = self.chance.returns
        return self._is_below(min(3 * returns.std(), 0.8 * (returns.max() - returns.mean())))

    @property
    def standing(self) -> str:
        return (
            f"The return ends at {self.last('eval_return'):.3g}, and random play scores "
            f"{self.chance.returns.mean():.3g}."
        )

    def _is_below(self, lead: float) -> bool:
        final, chance = self.last("eval_return"), float(self.chance.returns.mean())
        return self.is_judged and bool(final <= chance + lead + 1e-5 * abs(chance))


def _ending(values: np.ndarray) -> int:
    return min(LAST, -(-len(values) // 5))
