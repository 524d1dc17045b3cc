"""One optimizer step at a time, for any apply function and any optax transform."""

from jrl.updates.dqn import dqn_update
from jrl.updates.learner import Learner

__all__ = ["Learner", "dqn_update"]
