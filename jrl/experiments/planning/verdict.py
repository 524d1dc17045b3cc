"""Whether what a search found is better than its start."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jrl.experiments.statistics import chance_of_higher_iqm

# The chance of being better from which a winner takes the place of the start.
SURE = 0.9
# Where one seed in four fails, 8 often make the worse of two settings look better.
FRESH_SEEDS = 16
# There 16 seldom show even a large gain, so they are doubled up to this while it is in doubt.
MOST_FRESH_SEEDS = 64
# Stopping early at `SURE` would give a winner that is no better several tries at luck.
_DOUBT = 0.25, 0.99


def doubling(first: int = FRESH_SEEDS, most: int = MOST_FRESH_SEEDS) -> list[int]:
    """Return the numbers of seeds at which a verdict is taken."""
    return [first << doubled for doubled in range((most // first).bit_length())]


class Verdict(NamedTuple):
    chance: float = np.nan
    improved: bool = False

    @property
    def is_in_doubt(self) -> bool:
        """Whether more seeds are worth training. Exactly one half is a tie, as at a top score."""
        return _DOUBT[0] < self.chance < _DOUBT[1] and self.chance != 0.5

    @classmethod
    def of(cls, winner: ArrayLike, start: ArrayLike, *diverged: int) -> Self:
        """From their merits on fresh seeds, and how many runs of each `diverged`."""
        merits = np.array([winner, start], np.float64)
        sound = merits[np.isfinite(merits)] if np.isfinite(merits).any() else np.zeros(1)
        worst = sound.min() - (np.ptp(sound) or 1)
        chance = chance_of_higher_iqm(*np.where(np.isfinite(merits), merits, worst))
        return cls(chance, bool(chance >= SURE and diverged[0] <= diverged[1]))
