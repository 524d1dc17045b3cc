"""Q-learning with no replay and no target network."""

from typing import Any, ClassVar

from jax import Array

from jrl.algorithms.on_policy import OnPolicy
from jrl.algorithms.q_learning import QLearning, QState
from jrl.losses import greedy_value, pick, q_lambda_targets, regression_loss
from jrl.masks import action_mask
from jrl.networks import MLPEncoderConfig
from jrl.networks.encoders import init_params
from jrl.schedules import Clock
from jrl.settings import Fraction, Size, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner
from jrl.updates.learner import Metrics


class PQN(QLearning, OnPolicy[QState]):
    """Parallelised Q-network: Q(λ), kept stable by LayerNorm (Gallici et al., 2025)."""

    default_mlp: ClassVar[MLPEncoderConfig] = MLPEncoderConfig(
        hidden_layer_dims=(64, 64), hidden_layer_use_layernorm=True
    )

    num_envs: Size = 32
    n_steps: Size = 32
    batch_size: Size = 128
    q_lambda: Fraction = setting(0.65, "How far targets look ahead: 0 for one step.")

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        params = init_params(self.network(spec), key, spec.observation)
        optimizer = self.transform(self.learning_rate, clock)
        return QState(spec, clock, Learner.create(params, optimizer, target=False))

    def with_targets(self, state: QState, rollout: Transition) -> tuple[QState, Transition]:
        _, next_q = self._along(self.network(state.spec), state.learner.params, rollout)
        target = q_lambda_targets(
            rollout.reward,
            greedy_value(next_q, action_mask(rollout.next_obs)),
            rollout.terminated,
            rollout.truncated,
            gamma=self.gamma,
            q_lambda=self.q_lambda,
        )
        return state, rollout.replace(extras=(rollout.extras or {}) | {"target": target})

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        steps, apply = self._steps(self.network(state.spec), batch)

        def objective(params: Any) -> tuple[Array, Metrics]:
            q = pick(apply(params, steps.obs), steps.action)
            return regression_loss(steps.extras["target"] - q, "mse").mean(), {"q": q.mean()}

        optimizer = self.transform(self.learning_rate, state.clock)
        learner, metrics = state.learner.minimize(objective, optimizer)
        return state.replace(learner=learner), metrics
