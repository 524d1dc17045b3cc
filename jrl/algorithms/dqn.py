"""Deep Q-learning."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base import Decision, State
from jrl.algorithms.off_policy import OffPolicy
from jrl.losses.td import Loss
from jrl.masks import action_mask, masked_argmax
from jrl.networks.encoders import Encoder, build_encoder, init_params
from jrl.networks.q_network import QNetwork
from jrl.schedules import Clock, linear
from jrl.settings import Fraction, Positive, Rate, Size, setting
from jrl.spaces import Discrete, Spec, conform_batch, zeros
from jrl.transition import Transition
from jrl.updates import Learner, dqn_update
from jrl.updates.learner import Metrics


class QState(State):
    """The state of an algorithm with one Q network."""

    learner: Learner


class DQN(OffPolicy[QState]):
    """Deep Q-learning (Mnih et al., 2015), for discrete actions."""

    encoder: Encoder = setting(None, "Observations to features: a config or a Flax module.")
    learning_rate: Positive | None = setting(1e-3, "The optimizer's step size.")
    n_step: Size = 3
    tau: Rate = 0.05
    loss: Loss = setting("mse", "The loss on the TD error.")
    double: bool = setting(True, "Choose the next action with the online network.")
    dueling: bool = setting(False, "Split the head into a state value and advantages.")
    exploration_initial_eps: Fraction = setting(1.0, "Chance of a random action at the start.")
    exploration_final_eps: Fraction = setting(0.05, "Chance of a random action after the decay.")
    exploration_fraction: Fraction = setting(0.2, "Share of the run over which that chance falls.")

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        if not isinstance(spec.action, Discrete):
            raise ValueError(
                f"{type(self).__name__} needs discrete actions, but {spec.name} has the "
                f"continuous {spec.action}. Use TD3 or SAC."
            )

    def network(self, spec: Spec) -> QNetwork:
        """Return the Flax module whose params the state holds."""
        return QNetwork(build_encoder(self.encoder, spec.observation), spec.action.n, self.dueling)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        params = init_params(self.network(spec), key, zeros(spec.observation, 2))
        return QState(
            spec, clock, Learner.create(params, self.transform(self.learning_rate, clock))
        )

    def q_values(self, state: QState, obs: Any) -> Array:
        """Return the online network's values `[batch, actions]`, with no mask applied."""
        obs = conform_batch(obs, state.spec.observation, "obs")
        return self.network(state.spec).apply(state.learner.params, obs)

    def epsilon(self, state: QState) -> Array:
        """Return the chance of a random action at the state's clock."""
        length = self.exploration_fraction * state.clock.length
        return linear(
            self.exploration_initial_eps, self.exploration_final_eps, length, state.clock.now
        )

    def policy(self, key: Array, state: QState, obs: Any, carry: Any, explore: bool) -> Decision:
        q = self.q_values(state, obs)
        if explore:
            # The best of random scores is a uniform choice among the allowed actions.
            noise = jax.random.uniform(key, (len(q), 1 + q.shape[1]), jnp.float32)
            q = jnp.where(noise[:, :1] < self.epsilon(state), noise[:, 1:], q)
        return Decision(masked_argmax(q, action_mask(obs)))

    def learn(self, key: Array, state: QState, batch: Transition) -> tuple[QState, Metrics]:
        batch, gamma = self.fold(batch)
        learner, metrics = dqn_update(
            state.learner,
            batch,
            apply=self.network(state.spec).apply,
            optimizer=self.transform(self.learning_rate, state.clock),
            gamma=gamma,
            double=self.double,
            loss=self.loss,
        )
        clock, tau = self.target_step(state.clock)
        return state.replace(learner=learner.move_target(tau), clock=clock), metrics
