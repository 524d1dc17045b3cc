"""Q-learning with no replay and no target network."""

from typing import Any, ClassVar

from jax import Array

from jrl.algorithms.base.on_policy import OnPolicy
from jrl.algorithms.base.q_learning import QLearning, indexed
from jrl.algorithms.base.state import QState
from jrl.algorithms.parts.steps import along
from jrl.losses import greedy_value, pick, q_lambda_targets
from jrl.masks import action_mask
from jrl.networks import MLPEncoderConfig
from jrl.settings import Fraction, Size, setting
from jrl.transition import Transition
from jrl.updates.learner import Metrics


class PQN(QLearning, OnPolicy[QState]):
    """Parallelised Q-network: Q(λ), kept stable by LayerNorm (Gallici et al., 2025)."""

    tunable: ClassVar[tuple[str, ...]] = (
        "gamma",
        "q_lambda",
        "exploration_fraction",
        "exploration_final_eps",
    )
    default_mlp: ClassVar[MLPEncoderConfig] = MLPEncoderConfig(
        hidden_layer_dims=(64, 64), hidden_layer_use_layernorm=True
    )

    num_envs: Size = 32
    n_steps: Size = 32
    batch_size: Size = 128
    q_lambda: Fraction = setting(0.65, "How far targets look ahead: 0 for one step.")

    def with_targets(self, state: QState, rollout: Transition) -> tuple[QState, Transition]:
        q, next_q = along(self._q(state.spec), state.learner.params, rollout)
        best = greedy_value(next_q, action_mask(rollout.next_obs))
        rollout = self._with_target(rollout, rollout.reward, best)
        if self.gap_coef is not None:
            # Not from the rewards, or each target would lose the later steps' gaps too.
            rollout.extras["target"] -= self._gap(indexed(rollout, state.spec), q)
        return state, rollout

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        lesson = self.lesson(key, state, self._q(state.spec), indexed(batch, state.spec))
        target = self.adjusted(lesson, lesson.batch.extras["target"])

        def loss(values: Any) -> tuple[Array, Metrics]:
            q = self._taken(state, values, lesson.batch)
            return lesson.batch.mean((target - q) ** 2), {"q": q.mean()}

        learner, metrics = self.fit(lesson, state.learner, loss, self.learning_rate)
        return state.replace(learner=learner), metrics

    def _taken(self, state: QState, values: Any, batch: Transition) -> Array:
        return pick(values, batch.action)

    def _with_target(self, rollout: Transition, reward: Array, next_value: Array) -> Transition:
        flags = rollout.terminated, rollout.truncated
        target = q_lambda_targets(
            reward, next_value, *flags, gamma=self.gamma, q_lambda=self.q_lambda
        )
        return rollout.replace(extras=(rollout.extras or {}) | {"target": target})
