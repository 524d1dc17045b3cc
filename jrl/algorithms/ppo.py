"""Proximal policy optimisation."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.on_policy import OnPolicy
from jrl.algorithms.base.sde import LOADED, SDE
from jrl.algorithms.base.state import Appraisal, Decision, State, decided, read
from jrl.algorithms.parts.normalizers import RewardNormalizer
from jrl.algorithms.parts.steps import along
from jrl.distributions import distribution
from jrl.losses import clipped_surrogate_loss, gae
from jrl.masks import action_mask
from jrl.networks import Encoder, FullyConnectedNetwork, MLPEncoderConfig
from jrl.networks.calls import WATCHED, FlaxNetwork
from jrl.networks.heads import build_policy_value
from jrl.schedules import Clock, linear
from jrl.settings import Finite, Fraction, LearningRate, Limit, NonNegative, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner
from jrl.updates.learner import Metrics
from jrl.updates.norms import norms_by_side
from jrl.updates.ppo import near, normalized, ratio_metrics, until_kl


class PPOState(State):
    """The policy-and-value network, and the rewards' normaliser if that is switched on.

    Attributes:
        stopped: With `target_kl`, whether learning from the present rollout has ended.
    """

    learner: Learner
    rewards: RewardNormalizer | None
    stopped: Array | None = None


class PPO(SDE, OnPolicy[PPOState]):
    """Proximal policy optimisation (Schulman et al., 2017), for any actions."""

    tunable: ClassVar[tuple[str, ...]] = ("gamma", "gae_lambda", "clip_range", "ent_coef")
    takes_memory: ClassVar[bool] = True
    _takes_pairs: ClassVar[bool] = True
    default_mlp: ClassVar[MLPEncoderConfig] = MLPEncoderConfig(
        hidden_layer_dims=(64, 64),
        hidden_layer_activation="tanh",
        hidden_layer_weights_initializer="he_uniform",
    )

    encoder: Encoder | None = setting(
        None,
        "An encoder that the actor and the critic each get a copy of, an "
        "ActorCriticEncoderConfig, or a FullyConnectedNetwork.",
    )
    learning_rate: LearningRate | None = setting(1e-3, "The optimizer's step size.")
    max_grad_norm: Limit | None = 0.5
    gae_lambda: Fraction = setting(0.95, "How far advantages look ahead: 0 for one step.")
    clip_range: Limit = setting(0.2, "How far from 1 a probability ratio still earns a gradient.")
    linear_clip_decay: bool = setting(False, "Lower that range linearly to 0 over the run.")
    clip_range_vf: Limit | None = setting(None, "How far a value may move and keep its gradient.")
    target_kl: Limit | None = setting(None, "Leave a rollout once approx_kl passes 1.5 times this.")
    vf_coef: NonNegative = setting(0.5, "The weight of the value's squared error.")
    ent_coef: NonNegative = setting(0.0, "The weight of the entropy bonus.")
    linear_ent_decay: bool = setting(False, "Lower that weight linearly to 0 over the run.")
    free_log_std: bool = setting(True, "One learned deviation for all states, if continuous.")
    log_std_init: Finite | None = setting(None, "Its log at the start, or gSDE's. None is 0.")
    normalize_advantage: bool = setting(True, "Standardise each batch's advantages.")
    normalize_rewards: bool = setting(False, "Scale rewards by the deviation of the returns.")

    def with_targets(self, state: PPOState, rollout: Transition) -> tuple[PPOState, Transition]:
        state, rollout = self._with_scaled_rewards(state, rollout)
        network, params = self._network(state.spec), state.learner.params
        (outputs, value), (_, next_value) = along(network, params, rollout)
        advantage = self._advantage(rollout, rollout.reward, value, next_value)
        extras = rollout.extras or as_if_acted(
            state.spec.action, outputs, rollout.obs, rollout.action
        )
        targets = {"advantage": advantage, "target": advantage + value}
        return self._begin(state, rollout.replace(extras=extras | targets), value)

    def learn(self, key: Array, state: PPOState, batch: Transition) -> tuple[PPOState, Metrics]:
        lesson = self.lesson(key, state, self._network(state.spec), batch)
        batch, old, clip_range = lesson.batch, lesson.batch.extras, self._clip_range(state.clock)
        advantage, target = old["advantage"], self.adjusted(lesson, old["target"])
        if self.normalize_advantage:
            advantage = normalized(advantage, target, batch.weight)

        def loss(outputs: tuple[Array, Array]) -> tuple[Array, Metrics]:
            policy = distribution(state.spec.action, outputs[0], action_mask(batch.obs))
            log_ratio = policy.log_prob(old["sample"]) - old["log_prob"]
            clipped = clipped_surrogate_loss(jnp.exp(log_ratio), advantage, clip_range)
            policy_loss, entropy = batch.mean(clipped), batch.mean(policy.entropy())
            value_loss = batch.mean((target - near(outputs[1], old, self.clip_range_vf)) ** 2)
            total = policy_loss + self.vf_coef * value_loss - self._ent_coef(state.clock) * entropy
            metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
            return total, metrics | ratio_metrics(log_ratio, clip_range)

        learner, metrics = self.fit(lesson, state.learner, loss, self.learning_rate)
        return until_kl(state, state.replace(learner=learner), metrics, self.target_kl)

    def policy(self, key: Array, state: PPOState, obs: Any, carry: Any, explore: bool) -> Decision:
        if explore and self.use_sde:
            return self._explore_by_sde(key, state, obs, carry)
        (outputs, _), after, _ = self._network(state.spec).step(
            state.learner.params, obs, carry, key
        )
        action, extras = choose(key, state.spec.action, outputs, obs, explore)
        return decided(action, carry, after, **extras)

    def values(self, state: PPOState, obs: Any, carry: Any = None) -> Array:
        """Return the critic's values `[batch]`, in the environment's units of reward."""
        obs = read(state, obs)
        _, value = self._network(state.spec).step(state.learner.params, obs, carry).outputs
        return value * self._reward_unit(state)

    def policy_distribution(self, state: PPOState, obs: Any, carry: Any) -> Any:
        outputs, _ = self._network(state.spec).step(state.learner.params, obs, carry).outputs
        return distribution(state.spec.action, outputs, action_mask(obs))

    def appraise(self, state: PPOState, obs: Any) -> Appraisal:
        outputs, _, activity = self._network(state.spec).step(
            state.learner.params, obs, mode=WATCHED
        )
        return Appraisal(outputs[1] * self._reward_unit(state), activity)

    def network(self, spec: Spec) -> nn.Module:
        """Return the Flax module whose params the state holds."""
        noise = {"log_std_init": self.log_std_init, "use_sde": self.use_sde}
        return build_policy_value(self.encoder, spec, self.default_mlp, self.free_log_std, **noise)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> PPOState:
        learner = self.new_learner(self._network(spec).init(key), self.learning_rate, clock)
        rewards = RewardNormalizer.create(self.num_envs) if self.normalize_rewards else None
        return PPOState(spec, clock, learner, rewards, self._not_stopped)

    def validate(self) -> None:
        super().validate()
        has_own = not self.free_log_std or isinstance(self.encoder, FullyConnectedNetwork)
        if has_own and (self.use_sde or self.log_std_init is not None):
            raise ValueError(
                "use_sde and log_std_init shape the free deviations of jrl's own head, so they "
                "exclude free_log_std=False and a FullyConnectedNetwork."
            )

    def _explore_by_sde(self, key: Array, state: PPOState, obs: Any, carry: Any) -> Decision:
        space, params = state.spec.action, state.learner.params
        loaded, _ = self._network(state.spec).step(params, obs, None, key, LOADED).outputs
        shifted, carry = self._with_noise(key, loaded, carry, state.clock)
        policy, sample = distribution(space, loaded.outputs), distribution(space, shifted).mode()
        extras = {"sample": sample, "log_prob": policy.log_prob(sample)}
        return Decision(policy.to_action(sample), carry, extras)

    def _begin(self, state: Any, rollout: Transition, value: Array) -> tuple[Any, Transition]:
        """Add what `target_kl` and `clip_range_vf` need for the passes over a new rollout."""
        extras = rollout.extras | ({} if self.clip_range_vf is None else {"value": value})
        return state.replace(stopped=self._not_stopped), rollout.replace(extras=extras)

    @property
    def _not_stopped(self) -> Array | None:
        return None if self.target_kl is None else jnp.array(False)

    def _grad_norms(self, grads: Any) -> Metrics:
        return norms_by_side(grads)

    def _network(self, spec: Spec) -> FlaxNetwork:
        return FlaxNetwork(self.network(spec), spec.observation)

    def _with_scaled_rewards(self, state: Any, rollout: Transition) -> tuple[Any, Transition]:
        if state.rewards is None:
            return state, rollout
        rewards = state.rewards.add(rollout, self.gamma)
        return state.replace(rewards=rewards), rollout.replace(reward=rewards(rollout.reward))

    def _reward_unit(self, state: Any) -> Any:
        return 1.0 if state.rewards is None else state.rewards.scale

    def _advantage(self, rollout: Transition, reward: Array, value: Any, next_value: Any) -> Array:
        steps = reward, value, next_value, rollout.terminated, rollout.truncated
        return gae(*steps, gamma=self.gamma, gae_lambda=self.gae_lambda)

    def _clip_range(self, clock: Clock) -> Any:
        if not self.linear_clip_decay:
            return self.clip_range
        return linear(self.clip_range, 0.0, clock.length, clock.now)

    def _ent_coef(self, clock: Clock) -> Any:
        if not self.linear_ent_decay:
            return self.ent_coef
        return linear(self.ent_coef, 0.0, clock.length, clock.now)


def choose(key: Array, space: Any, outputs: Array, obs: Any, explore: bool) -> tuple[Any, Any]:
    """Return the env's action, and what learning needs to know of it."""
    policy = distribution(space, outputs, action_mask(obs))
    sample = policy.sample(key) if explore else policy.mode()
    return policy.to_action(sample), {"sample": sample, "log_prob": policy.log_prob(sample)}


def as_if_acted(space: Any, outputs: Array, obs: Any, action: Any) -> dict[str, Array]:
    """Return the extras for a rollout that holds none, taking it to be the present policy's."""
    policy = distribution(space, outputs, action_mask(obs))
    sample = policy.to_sample(action)
    return {"sample": sample, "log_prob": policy.log_prob(sample)}
