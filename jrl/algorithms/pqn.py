"""Q-learning with no replay and no target network."""

from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base.algorithm import OnPolicy
from jrl.algorithms.base.state import Decision, Lesson, QState, inner, read
from jrl.algorithms.parts.q_policy import check_discrete, choose, epsilon_at, indexed
from jrl.algorithms.parts.rollouts import along, as_steps
from jrl.algorithms.parts.sequences import remember
from jrl.core.inputs import as_shape
from jrl.losses import greedy_value, pick, q_lambda_targets, regression_loss
from jrl.masks import action_mask
from jrl.networks import Encoder, MLPEncoderConfig
from jrl.networks.encoders import build_encoder, init_params
from jrl.networks.memory import stepper
from jrl.networks.modes import collections_of
from jrl.networks.q_network import QNetwork
from jrl.schedules import Clock
from jrl.settings import Fraction, LearningRate, Size, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner
from jrl.updates.discount import discounts
from jrl.updates.learner import Metrics, TrainApply, plus


class PQN(OnPolicy[QState]):
    """Parallelised Q-network: Q(λ), kept stable by LayerNorm (Gallici et al., 2025)."""

    takes_memory: ClassVar[bool] = True
    default_mlp: ClassVar[MLPEncoderConfig] = MLPEncoderConfig(
        hidden_layer_dims=(64, 64), hidden_layer_use_layernorm=True
    )

    encoder: Encoder | None = setting(None, "Observations to features: a config or a Flax module.")
    learning_rate: LearningRate | None = setting(1e-3, "The optimizer's step size.")
    dueling: bool = setting(False, "Split the head into a state value and advantages.")
    exploration_initial_eps: Fraction = setting(1.0, "Chance of a random action at the start.")
    exploration_final_eps: Fraction = setting(0.05, "Chance of a random action after the decay.")
    exploration_fraction: Fraction = setting(0.2, "Share of the run over which that chance falls.")
    num_envs: Size = 32
    n_steps: Size = 32
    batch_size: Size = 128
    q_lambda: Fraction = setting(0.65, "How far targets look ahead: 0 for one step.")

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        check_discrete(type(self).__name__, spec)

    def network(self, spec: Spec) -> nn.Module:
        """Return the Flax module whose params the state holds."""
        encoder = build_encoder(self.encoder, spec.observation, self.default_mlp)
        return QNetwork(encoder, spec.action.n, self.dueling)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        params = init_params(self.network(spec), key, spec.observation)
        optimizer = self.transform(self.learning_rate, clock)
        return QState(spec, clock, Learner.create(params, optimizer, False, collections_of(params)))

    def q_values(self, state: QState, obs: Any, carry: Any = None) -> Array:
        """Return the online network's values `[batch, actions]`, with no mask and no noise."""
        obs, network = read(state, obs), self.network(inner(state).spec)
        return stepper(network, state.learner.params)(obs, carry)[0]

    def epsilon(self, state: QState) -> Array:
        """Return the chance of a random action at the state's clock."""
        return epsilon_at(self, state.clock)

    def policy(self, key: Array, state: QState, obs: Any, carry: Any, explore: bool) -> Decision:
        q, after = stepper(self.network(state.spec), state.learner.params, key)(obs, carry)
        action = choose(key, q, obs, self.epsilon(state) if explore else None, state.spec.action)
        return Decision(action, after, remember(carry, after) or None)

    def with_targets(self, state: QState, rollout: Transition) -> tuple[QState, Transition]:
        _, next_q = along(self.network(state.spec), state.learner.params, rollout)
        best = greedy_value(next_q, action_mask(rollout.next_obs))
        return state, self._with_target(rollout, rollout.reward, best)

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        batch = indexed(batch, state.spec.action)
        steps, apply, train_apply = as_steps(self.network(state.spec), batch, key)

        def chosen(params: Any) -> tuple[Array, Any]:
            q, collections = train_apply(params, steps.obs)
            return pick(q, steps.action), collections

        lesson = Lesson(key, state, steps, discounts(steps, self.gamma), apply, apply)
        return self._regress(lesson, chosen)

    def adjust_target(self, lesson: Lesson, target: Array) -> Array:
        """Return what Q regresses on, given the usual `target` `[batch]`."""
        return target

    def extra_loss(self, lesson: Lesson, params: Any) -> tuple[ArrayLike, Metrics]:
        """Return a scalar to add to the loss of `params`, and metrics for the history."""
        return 0.0, {}

    def _with_target(self, rollout: Transition, reward: Array, next_value: Array) -> Transition:
        flags = rollout.terminated, rollout.truncated
        target = q_lambda_targets(
            reward, next_value, *flags, gamma=self.gamma, q_lambda=self.q_lambda
        )
        return rollout.replace(extras=(rollout.extras or {}) | {"target": target})

    def _regress(self, lesson: Lesson, chosen: TrainApply) -> tuple[QState, Metrics]:
        """Move the values that `chosen(params)` gives toward the batch's targets."""
        state, steps = lesson.state, lesson.batch
        target = self.adjust_target(lesson, steps.extras["target"])
        target = as_shape(target, steps.done.shape, target.dtype, "The target")

        def objective(params: Any) -> tuple[Array, Metrics]:
            q, collections = chosen(params)
            metrics = {"q": q.mean(), "collections": collections}
            return steps.mean(regression_loss(target - q, "mse")), metrics

        optimizer = self.transform(self.learning_rate, state.clock)
        learner, metrics = state.learner.minimize(
            plus(objective, partial(self.extra_loss, lesson)), optimizer
        )
        return state.replace(learner=learner), metrics
