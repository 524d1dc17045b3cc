"""What the Q-learning algorithms share: a network of the actions' values, and acting on it."""

from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax
from jax import Array

from jrl.algorithms.base.algorithm import Optimizing
from jrl.algorithms.base.state import Appraisal, Decision, QState, decided, read
from jrl.distributions import epsilon_greedy
from jrl.distributions.objects import Categorical
from jrl.losses import greedy_value, pick
from jrl.masks import action_mask, masked_argmax
from jrl.networks import Encoder, build_encoder
from jrl.networks.calls import WATCHED, FlaxNetwork, Mode, Network
from jrl.networks.heads import Headed, q_head
from jrl.networks.memory import merge_time
from jrl.schedules import Clock, linear
from jrl.settings import Chance, Fraction, LearningRate, setting
from jrl.spaces import Box, Discrete, Spec
from jrl.spaces.choices import from_index, to_index
from jrl.spaces.definitions import is_whole, map_spaces, one_agent, show
from jrl.spaces.spec import keys_of
from jrl.transition import Transition
from jrl.updates.mixed_q import greedy_actions, team_value


class QLearning(Optimizing[QState]):
    """Epsilon-greedy play on a Q network, for one agent or for each of a team."""

    takes_memory: ClassVar[bool] = True
    _addon_hooks: ClassVar[tuple[str, ...]] = ()

    encoder: Encoder | None = setting(None, "Observations to features: a config or a Flax module.")
    learning_rate: LearningRate | None = setting(1e-3, "The optimizer's step size.")
    dueling: bool = setting(False, "Split the head into a state value and advantages.")
    gap_coef: Chance | None = setting(None, "Widen the gaps between actions by 1 / (1 - this).")
    exploration_initial_eps: Fraction = setting(1.0, "Chance of a random action at the start.")
    exploration_final_eps: Fraction = setting(0.05, "Chance of a random action after the decay.")
    exploration_fraction: Fraction = setting(0.2, "Share of the run over which that chance falls.")

    def check_spec(self, spec: Spec) -> None:
        super().check_spec(spec)
        spaces = [one_agent(spec.action[g]) for g in spec.groups] or [spec.action]
        for space in (space for space in spaces if not isinstance(space, Discrete)):
            continuous = isinstance(space, Box) and not is_whole(space)
            containers: dict[type, str] = {dict: "Dict ", tuple: "Tuple "}
            kind = "continuous " if continuous else containers.get(type(space), "")
            others = "MAPPO or MADDPG" if spec.team else "TD3, SAC or PPO"
            raise ValueError(
                f"{type(self).__name__} needs discrete actions, but {spec.name} has the "
                f"{kind}{show(space)}, and not one Discrete. Use {others}."
            )

    def network(self, spec: Spec) -> nn.Module:
        """Return the Flax module of one agent, whose params the state holds."""
        encoder = build_encoder(self.encoder, spec.observation, self.default_mlp)
        return Headed(encoder, partial(q_head, actions=spec.action.n, dueling=self.dueling))

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> QState:
        return QState(
            spec, clock, self.new_learner(self._q(spec).init(key), self.learning_rate, clock)
        )

    def q_values(self, state: QState, obs: Any, carry: Any = None) -> Any:
        """Return the online values `[batch, actions]`, with no mask and no noise.

        A team's are `{group: [batch, agents, actions]}`.
        """
        obs = read(state, obs)
        return self._mean(state, self._q(state.spec).step(state.learner.params, obs, carry).outputs)

    def epsilon(self, state: QState) -> Array:
        """Return the chance of a random action at the state's clock."""
        ends, clock = (self.exploration_initial_eps, self.exploration_final_eps), state.clock
        return linear(*ends, self.exploration_fraction * clock.length, clock.now)

    def policy(self, key: Array, state: QState, obs: Any, carry: Any, explore: bool) -> Decision:
        def choose(key: Array, q: Array, obs: Any) -> Array:
            if not explore:
                return masked_argmax(q, action_mask(obs))
            return epsilon_greedy(key, q, self.epsilon(state), action_mask(obs))

        spec, mode = state.spec, Mode(noisy=explore and self._is_noisy)
        outputs, after, _ = self._q(spec).step(state.learner.params, obs, carry, key, mode)
        q, index = self._mean(state, outputs), dict[str, Array]()
        # Each agent of a team explores on its own.
        for g, own in keys_of(jax.random.fold_in(key, len(spec.team)), spec.groups).items():
            index[g] = choose(own, *merge_time((q[g], obs["agents"][g]))).reshape(q[g].shape[:2])
        action = map_spaces(from_index, spec.action, index or choose(key, q, obs))
        return decided(action, carry, after)

    def policy_distribution(self, state: QState, obs: Any, carry: Any) -> Any:
        def of(space: Any, q: Array, obs: Any) -> Categorical:
            return Categorical.epsilon_greedy(space, q, self.epsilon(state), action_mask(obs))

        spec = state.spec
        q = self._mean(state, self._q(spec).step(state.learner.params, obs, carry).outputs)
        each = {g: of(one_agent(spec.action[g]), q[g], obs["agents"][g]) for g in spec.groups}
        return each or of(spec.action, q, obs)

    def appraise(self, state: QState, obs: Any) -> Appraisal:
        network: Any = self._q(state.spec)
        outputs, _, activity = network.step(params := state.learner.params, obs, mode=WATCHED)
        q = self._mean(state, outputs)
        if not state.spec.team:
            return Appraisal(greedy_value(q, action_mask(obs)), activity)
        mixer, q = network.mix if self._sums_rewards else None, {g: q[g] for g in network.groups}
        values = team_value(params, q, obs, greedy_actions(q, obs), mixer)
        return Appraisal(network.view.total(values), activity)

    def _q(self, spec: Spec) -> Network:
        return FlaxNetwork(self.network(spec), spec.observation)

    def _gap(self, steps: Transition, q: Array) -> Array:
        """What advantage learning takes off a step's own target (Bellemare et al., 2016)."""
        assert self.gap_coef is not None
        return self.gap_coef * (greedy_value(q, action_mask(steps.obs)) - pick(q, steps.action))

    def _mean(self, state: QState, outputs: Any) -> Any:
        """Return the values that the network's outputs stand for."""
        return outputs


def indexed(batch: Transition, spec: Spec) -> Transition:
    """Return `batch` with its actions counted from 0."""
    return batch.replace(action=map_spaces(to_index, spec.action, batch.action))
