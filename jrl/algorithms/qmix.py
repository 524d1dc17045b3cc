"""Q-learning for teams, from replay."""

from functools import partial
from typing import Any, ClassVar

import jax
from jax import Array

from jrl.algorithms.base.state import Decision, Lesson, QState, inner, read
from jrl.algorithms.dqn import DQN
from jrl.algorithms.parts.sequences import Sequences, remember
from jrl.algorithms.parts.team_q import TeamQ
from jrl.algorithms.parts.team_view import check_cooperative
from jrl.networks import MonotonicMixer
from jrl.networks.modes import collections_of
from jrl.schedules import Clock
from jrl.settings import Size, setting
from jrl.spaces import Spec
from jrl.spaces.conforming import conform
from jrl.transition import Transition
from jrl.updates import Learner, mixed_q_update
from jrl.updates.discount import discounts
from jrl.updates.learner import Metrics
from jrl.updates.mixed_q import team_value


class IQL(DQN):
    """Independent Q-learning: DQN for each agent of a team (Tampuu et al., 2017)."""

    for_teams: ClassVar[bool] = True
    _mixes: ClassVar[bool] = False

    share_parameters: bool = setting(True, "Give each group one network.")
    agent_id: bool = setting(True, "Agents who share a network see which of them they are.")

    def validate(self) -> None:
        super().validate()
        if self.distribution:
            raise ValueError(f"{type(self).__name__} learns values, and takes no distribution.")

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        if self._mixes:
            check_cooperative(type(self).__name__, spec, "IQL, IPPO or MAPPO")

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        params, optimizer = self._team(spec).init(key), self.transform(self.learning_rate, clock)
        return QState(spec, clock, Learner.create(params, optimizer, True, collections_of(params)))

    def q_values(self, state: QState, obs: Any, carry: Any = None) -> Any:
        """Return each agent's values, `{group: [batch, agents, actions]}`, with no mask."""
        obs, team = read(state, obs), self._team(inner(state).spec)
        return team.stepper(state.learner.params, jax.random.key(0))(obs, carry)[0]

    def policy(self, key: Array, state: QState, obs: Any, carry: Any, explore: bool) -> Decision:
        team = self._team(state.spec)
        q, after = team.stepper(state.learner.params, key, self.noisy and explore)(obs, carry)
        action = team.choose(key, q, obs, self.epsilon(state) if explore else None)
        return Decision(action, after, remember(carry, after) or None)

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        team, (now, later, own) = self._team(state.spec), jax.random.split(key, 3)
        batch, step = team.indexed(batch), partial(team.stepper, key=later, noisy=self.noisy)
        sequences = (
            Sequences(batch, self.burn_in, self.n_step, self.gamma) if self.recurrent else None
        )
        batch, gamma = (sequences.batch, sequences.gamma) if sequences else self.fold(batch)

        def forward(params: Any, obs: Any, learning: bool = False) -> tuple[Any, Any]:
            carry, starts = (
                (sequences.row_carry(step(params)), sequences.starts) if sequences else (None, None)
            )
            return team.apply(params, obs, carry, starts, now, learning=learning, noisy=self.noisy)

        def apply(params: Any, obs: Any) -> Any:
            return forward(params, obs)[0]

        def next_apply(params: Any, obs: Any) -> Any:
            return step(params)(obs, sequences and sequences.next_carry(step(params)))[0]

        lesson = Lesson(own, state, batch, discounts(batch, gamma), apply, next_apply)
        learner, metrics = mixed_q_update(
            state.learner,
            batch if self._mixes else batch.replace(reward=team.view.rewards(batch.reward)),
            apply=apply,
            next_apply=next_apply,
            train_apply=partial(forward, learning=True),
            mixer=team.mix if self._mixes else None,
            optimizer=self.transform(self.learning_rate, state.clock),
            gamma=gamma,
            double=self.double,
            loss=self.loss or "mse",
            adjust_target=partial(self.adjust_target, lesson),
            extra_loss=partial(self.extra_loss, lesson),
        )
        if sequences:
            metrics["td_error"] = sequences.by_window(metrics["td_error"])
        clock, tau = self.target_step(state.clock)
        return state.replace(learner=learner.move_target(tau), clock=clock), metrics

    def _team(self, spec: Spec) -> TeamQ:
        return TeamQ.create(self, spec)


class VDN(IQL):
    """Value decomposition: the team's value is the sum of its agents' (Sunehag et al., 2018)."""

    _mixes: ClassVar[bool] = True

    def team_values(self, state: QState, obs: Any, action: Any, carry: Any = None) -> Array:
        """Return the team's value `[batch]` of the environment's joint `action`."""
        q, team = self.q_values(state, obs, carry), self._team(inner(state).spec)
        obs = read(state, obs)
        action = conform(action, state.spec.action, jax.tree.leaves(obs)[0].shape[:1], "action")
        action = team.indexed(Transition(obs, action, None, None, None)).action
        return team_value(state.learner.params, q, obs, action, team.mix)


class QMIX(VDN):
    """The team's value is a monotonic mix, made from the world state (Rashid et al., 2018)."""

    mixer_dim: Size = setting(32, "The width of the mixer's hidden layer.")
    hypernet_dim: Size = setting(64, "The width of the networks that make the mixer's weights.")

    def _team(self, spec: Spec) -> TeamQ:
        return TeamQ.create(self, spec, MonotonicMixer(self.mixer_dim, self.hypernet_dim))
