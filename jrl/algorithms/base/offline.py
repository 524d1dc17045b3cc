"""What the algorithms that learn from a data set share."""

from typing import Any

from jax import Array

from jrl.algorithms.base.addon import Addon
from jrl.algorithms.parts.estimation import estimated_return, reads_pictures
from jrl.core.frozen import Settings
from jrl.data.table import Table
from jrl.regimes import FromData, Regime
from jrl.settings import Chance, Count, fixed, setting

ESTIMATE_UPDATES = 5_000


class Offline(Settings):
    """Makes an `OffPolicy` learn from a data set alone: `class Mine(Offline, TD3)`.

    Its `steps` are updates. It has no fields about playing or replay.
    """

    normalize_observations: bool = setting(True, "Standardise by the moments of all the data.")
    holdout: Chance = setting(0.05, "The share of episodes that are kept for holdout_loss alone.")
    estimate_updates: Count = setting(
        ESTIMATE_UPDATES, "With no env, the updates behind each estimated_return. 0 leaves it out."
    )

    num_envs, train_freq, gradient_steps, learning_starts = fixed(1, 1, 1, 0)
    buffer_size, shaping_steps = fixed(2**31 - 1, None)
    hindsight, hindsight_share = fixed(None, 0.0)
    prioritized_replay, priority_alpha, priority_beta = fixed(False, 0.0, 0.0)

    def regime(self) -> Regime:
        """Return the way in which `train` and `sweep` train the algorithm."""
        return FromData(self)

    def validate(self) -> None:
        super().validate()
        for addon in self.addons:  # type: ignore[attr-defined]
            if type(addon).observe is not Addon.observe:
                raise ValueError(
                    f"{type(addon).__name__} learns from fresh play, and {type(self).__name__} has "
                    "none. Use an algorithm that plays, with data=."
                )

    def _estimates(self, key: Array, state: Any, table: Table) -> dict[str, Array]:
        """Return what stands for the return where there is no env, if that takes only a moment."""
        is_plain = not (self.recurrent or reads_pictures(state.spec))  # type: ignore[attr-defined]
        if not (self.estimate_updates and table.rewarded and is_plain):
            return {}
        return {
            "estimated_return": estimated_return(self, key, state, table, self.estimate_updates)
        }
