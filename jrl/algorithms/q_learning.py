"""What DQN and PQN share: one Q network, and an epsilon-greedy policy."""

from typing import Any, ClassVar

import flax.linen as nn
from jax import Array

from jrl.algorithms.base import Decision, State
from jrl.algorithms.optimizing import Optimizing
from jrl.algorithms.sequences import remember
from jrl.distributions import epsilon_greedy
from jrl.masks import action_mask, masked_argmax
from jrl.networks.config import Encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.memory import stepper
from jrl.networks.q_network import QNetwork
from jrl.schedules import linear
from jrl.settings import Fraction, Positive, setting
from jrl.spaces import Discrete, Spec, conform_batch
from jrl.updates import Learner


class QState(State):
    """The state of an algorithm with one Q network."""

    learner: Learner


class QLearning(Optimizing[QState]):
    """An algorithm that acts on a Q network's values, for discrete actions."""

    takes_memory: ClassVar[bool] = True

    encoder: Encoder | None = setting(None, "Observations to features: a config or a Flax module.")
    learning_rate: Positive | None = setting(1e-3, "The optimizer's step size.")
    dueling: bool = setting(False, "Split the head into a state value and advantages.")
    exploration_initial_eps: Fraction = setting(1.0, "Chance of a random action at the start.")
    exploration_final_eps: Fraction = setting(0.05, "Chance of a random action after the decay.")
    exploration_fraction: Fraction = setting(0.2, "Share of the run over which that chance falls.")

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        if not isinstance(spec.action, Discrete):
            raise ValueError(
                f"{type(self).__name__} needs discrete actions, but {spec.name} has the "
                f"continuous {spec.action}. Use TD3, SAC or PPO."
            )

    def network(self, spec: Spec) -> nn.Module:
        """Return the Flax module whose params the state holds."""
        encoder = build_encoder(self.encoder, spec.observation, self.default_mlp)
        return QNetwork(encoder, spec.action.n, self.dueling)

    def q_values(self, state: QState, obs: Any, carry: Any = None) -> Array:
        """Return the online network's values `[batch, actions]`, with no mask and no noise."""
        obs = conform_batch(obs, state.spec.observation, "obs")
        return self._values(state, obs, carry, None)[0]

    def epsilon(self, state: QState) -> Array:
        """Return the chance of a random action at the state's clock."""
        length = self.exploration_fraction * state.clock.length
        return linear(
            self.exploration_initial_eps, self.exploration_final_eps, length, state.clock.now
        )

    def policy(self, key: Array, state: QState, obs: Any, carry: Any, explore: bool) -> Decision:
        q, after = self._values(state, obs, carry, key if explore else None)
        mask = action_mask(obs)
        action = (
            epsilon_greedy(key, q, self.epsilon(state), mask) if explore else masked_argmax(q, mask)
        )
        return Decision(action, after, remember(carry, after) or None)

    def _values(
        self, state: QState, obs: Any, carry: Any, noise: Array | None
    ) -> tuple[Array, Any]:
        """Return the values `[batch, actions]` and the new carry."""
        return stepper(self.network(state.spec), state.learner.params)(obs, carry)
