"""One optimizer step at a time, for any apply function and any optax transform."""

from jrl.updates.actors import (
    sequential_actor_update,
    simultaneous_actor_update,
    temperature_update,
)
from jrl.updates.critic import critic_update, crossq_update, tqc_update
from jrl.updates.dqn import Categorical, Quantiles, dqn_update
from jrl.updates.groups import Sample
from jrl.updates.learner import Learner, stacked
from jrl.updates.mixed_q import mixed_q_update
from jrl.updates.offline import bc_update, cql_update, implicit_q_update, td3bc_update
from jrl.updates.ppo import PPOBatch, ppo_update
from jrl.updates.sequential_ppo import sequential_ppo_update
from jrl.updates.team import Team, team_update

__all__ = [
    "Categorical",
    "Learner",
    "PPOBatch",
    "Quantiles",
    "Sample",
    "Team",
    "bc_update",
    "cql_update",
    "critic_update",
    "crossq_update",
    "dqn_update",
    "implicit_q_update",
    "mixed_q_update",
    "ppo_update",
    "sequential_actor_update",
    "sequential_ppo_update",
    "simultaneous_actor_update",
    "stacked",
    "td3bc_update",
    "team_update",
    "temperature_update",
    "tqc_update",
]
