"""Q-learning for teams, from replay."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
from jax import Array

from jrl.algorithms.base.q_learning import indexed
from jrl.algorithms.base.state import QState, read
from jrl.algorithms.dqn import DQN
from jrl.algorithms.parts.agents import TeamQ
from jrl.losses import regression_loss, td_target
from jrl.networks import MonotonicMixer
from jrl.settings import NonNegative, Size, fixed, setting
from jrl.spaces import Spec
from jrl.spaces.conforming import conform
from jrl.transition import Transition
from jrl.updates.critic import td_metrics
from jrl.updates.learner import Metrics
from jrl.updates.mixed_q import greedy_actions, team_value


class IQL(DQN):
    """Independent Q-learning: DQN for each agent of a team (Tampuu et al., 2017)."""

    for_teams: ClassVar[bool] = True

    share_parameters: bool = setting(True, "Give each group one network.")
    agent_id: bool = setting(True, "Agents who share a network see which of them they are.")
    hindsight, hindsight_share, gap_coef = fixed(None, 0.0, None)
    distribution, atoms, v_min, v_max, widen = fixed(None, 51, -100.0, 100.0, False)

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        """Values are `[batch, 1]` for a team that mixes them, and else `[batch, agents]`."""
        team = self._q(state.spec)
        lesson = self.lesson(key, state, team, indexed(batch, state.spec))
        batch, online, slow = lesson.batch, state.learner.params, state.learner.target_params

        next_q = lesson.next_apply(slow, batch.next_obs)
        chooser = lesson.next_apply(online, batch.next_obs) if self.double else next_q
        next_action = greedy_actions(chooser, batch.next_obs)
        next_value = self._value(team, slow, next_q, batch.next_obs, next_action)
        reward = team.view.rewards(batch.reward)[:, : next_value.shape[1]]
        discount = lesson.discount[:, None].repeat(next_value.shape[1], axis=1)
        target = self.adjusted(lesson, td_target(reward, discount, next_value))

        def forward(params: Any) -> tuple[Array, Any]:
            q, statistics = lesson.forward(params)
            return self._value(team, params, q, batch.obs, batch.action), statistics

        def loss(value: Array) -> tuple[Array, Metrics]:
            each = regression_loss(target - value, self.loss or "mse").sum(axis=1)
            return batch.mean(each), td_metrics(value, target - value)

        return self._step(lesson._replace(forward=forward), loss)

    def _value(self, team: TeamQ, params: Any, q: Any, obs: Any, action: Any) -> Array:
        mixer = team.mix if self._sums_rewards else None
        return team_value(params, {g: q[g] for g in team.groups}, obs, action, mixer)

    def _q(self, spec: Spec) -> TeamQ:
        return TeamQ(self.network, spec, self.share_parameters, self.agent_id, self._mixer())

    def _mixer(self) -> nn.Module | None:
        return None


class VDN(IQL):
    """Value decomposition: the team's value is the sum of its agents' (Sunehag et al., 2018)."""

    _sums_rewards: ClassVar[bool] = True

    def team_values(self, state: QState, obs: Any, action: Any, carry: Any = None) -> Array:
        """Return the team's value `[batch]` of the environment's joint `action`."""
        q, obs, spec = self.q_values(state, obs, carry), read(state, obs), state.spec
        action = conform(action, spec.action, jax.tree.leaves(obs)[0].shape[:1], "action")
        action = indexed(Transition(obs, action, None, None, None), spec).action
        return self._value(self._q(spec), state.learner.params, q, obs, action)[:, 0]


class QMIX(VDN):
    """The team's value is a monotonic mix, made from the world state (Rashid et al., 2018)."""

    mixer_dim: Size = setting(32, "The width of the mixer's hidden layer.")
    hypernet_dim: Size = setting(64, "The width of the networks that make the mixer's weights.")
    least_weight: NonNegative = setting(1.0, "Of each agent's value in the mix. The paper has 0.")

    def _mixer(self) -> nn.Module:
        return MonotonicMixer(self.mixer_dim, self.hypernet_dim, self.least_weight)
