"""Q-learning for teams, from rollouts."""

from typing import Any, ClassVar

from jax import Array

from jrl.algorithms.base.state import QState
from jrl.algorithms.parts.agents import TeamQ
from jrl.algorithms.parts.steps import along
from jrl.algorithms.pqn import PQN
from jrl.networks.memory import merge_time
from jrl.settings import fixed, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates.mixed_q import greedy_actions, team_value


class PQNVDN(PQN):
    """PQN on the sum of the agents' values (Gallici et al., 2025)."""

    for_teams: ClassVar[bool] = True
    _sums_rewards: ClassVar[bool] = True

    share_parameters: bool = setting(True, "Give each group one network.")
    agent_id: bool = setting(True, "Agents who share a network see which of them they are.")
    gap_coef = fixed(None)

    def with_targets(self, state: QState, rollout: Transition) -> tuple[QState, Transition]:
        team, next_obs = self._q(state.spec), merge_time(rollout.next_obs)
        q = merge_time(along(team, state.learner.params, rollout)[1])
        best = team_value(None, q, next_obs, greedy_actions(q, next_obs), team.mix)
        reward = team.view.rewards(rollout.reward)[..., 0]
        return state, self._with_target(rollout, reward, best.reshape(reward.shape))

    def _taken(self, state: QState, values: Any, batch: Transition) -> Array:
        return team_value(None, values, batch.obs, batch.action, self._q(state.spec).mix)[:, 0]

    def _q(self, spec: Spec) -> TeamQ:
        return TeamQ(self.network, spec, self.share_parameters, self.agent_id)
