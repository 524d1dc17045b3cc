"""What the algorithms that learn from a data set share."""

from jrl.core.frozen import Settings
from jrl.regimes import FromData, Regime
from jrl.settings import Chance, fixed, setting


class Offline(Settings):
    """Makes an `OffPolicy` learn from a data set alone: `class Mine(Offline, TD3)`.

    Its `steps` are updates. It has no fields about playing or replay.
    """

    holdout: Chance = setting(0.05, "The share of episodes that are kept for holdout_loss alone.")

    num_envs, train_freq, gradient_steps, learning_starts = fixed(1, 1, 1, 0)
    buffer_size, shaping_steps = fixed(2**31 - 1, None)
    prioritized_replay, priority_alpha, priority_beta = fixed(False, 0.0, 0.0)

    def regime(self) -> Regime:
        """Return the way in which `train` and `sweep` train the algorithm."""
        return FromData(self)
