"""Q-learning for teams, from rollouts."""

from functools import partial
from typing import Any, ClassVar

import jax
from jax import Array

from jrl.algorithms.base.state import Decision, Lesson, QState, inner, read
from jrl.algorithms.parts.rollouts import single_steps
from jrl.algorithms.parts.sequences import remember, stored_carry
from jrl.algorithms.parts.team_q import TeamQ
from jrl.algorithms.parts.team_view import check_cooperative
from jrl.algorithms.pqn import PQN
from jrl.networks.memory import merge_time
from jrl.networks.modes import collections_of
from jrl.schedules import Clock
from jrl.settings import setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner
from jrl.updates.discount import discounts
from jrl.updates.learner import Metrics
from jrl.updates.mixed_q import greedy_actions, team_value


class PQNVDN(PQN):
    """PQN on the sum of the agents' values (Gallici et al., 2025)."""

    for_teams: ClassVar[bool] = True

    share_parameters: bool = setting(True, "Give each group one network.")
    agent_id: bool = setting(True, "Agents who share a network see which of them they are.")

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        check_cooperative(type(self).__name__, spec, "IQL, IPPO or MAPPO")

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        params = TeamQ.create(self, spec).init(key)
        optimizer = self.transform(self.learning_rate, clock)
        return QState(spec, clock, Learner.create(params, optimizer, False, collections_of(params)))

    def q_values(self, state: QState, obs: Any, carry: Any = None) -> Any:
        """Return each agent's values, `{group: [batch, agents, actions]}`, with no mask."""
        obs, team = read(state, obs), TeamQ.create(self, inner(state).spec)
        return team.stepper(state.learner.params, jax.random.key(0))(obs, carry)[0]

    def policy(self, key: Array, state: QState, obs: Any, carry: Any, explore: bool) -> Decision:
        team = TeamQ.create(self, state.spec)
        q, after = team.stepper(state.learner.params, key)(obs, carry)
        action = team.choose(key, q, obs, self.epsilon(state) if explore else None)
        return Decision(action, after, remember(carry, after) or None)

    def with_targets(self, state: QState, rollout: Transition) -> tuple[QState, Transition]:
        team, params = TeamQ.create(self, state.spec), state.learner.params
        step, carry = team.stepper(params, jax.random.key(0)), None
        if self.recurrent:
            _, carry = step(*merge_time((rollout.obs, stored_carry(rollout))))
        next_obs = merge_time(rollout.next_obs)
        q, _ = step(next_obs, carry)
        best = team_value(params, q, next_obs, greedy_actions(q, next_obs), team.mix)
        reward = team.view.rewards(rollout.reward)[..., 0]
        return state, self._with_target(rollout, reward, best.reshape(reward.shape))

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        team = TeamQ.create(self, state.spec)
        steps, carry, starts = single_steps(team.indexed(batch), self.recurrent)
        forward = partial(team.apply, carry=carry, starts=starts, key=key)

        def apply(params: Any, obs: Any) -> Any:
            return forward(params, obs)[0]

        def chosen(params: Any) -> tuple[Array, Any]:
            q, collections = forward(params, steps.obs, learning=True)
            return team_value(params, q, steps.obs, steps.action, team.mix), collections

        return self._regress(
            Lesson(key, state, steps, discounts(steps, self.gamma), apply, apply), chosen
        )
