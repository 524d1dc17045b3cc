"""One optimizer step at a time, for any apply function and any optax transform."""

from jrl.updates.actors import Sample, sequential_actor_update, simultaneous_actor_update
from jrl.updates.critic import critic_update
from jrl.updates.dqn import dqn_update
from jrl.updates.learner import Learner, stacked
from jrl.updates.team import Team, team_update, temperature_update

__all__ = [
    "Learner",
    "Sample",
    "Team",
    "critic_update",
    "dqn_update",
    "sequential_actor_update",
    "simultaneous_actor_update",
    "stacked",
    "team_update",
    "temperature_update",
]
