"""Proximal policy optimisation."""

from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from jrl.algorithms.base.algorithm import OnPolicy
from jrl.algorithms.base.state import Decision, Lesson, State, inner, read
from jrl.algorithms.parts.normalizers import RewardNormalizer
from jrl.algorithms.parts.rollouts import along, as_steps
from jrl.algorithms.parts.sequences import remember
from jrl.distributions import distribution
from jrl.losses import gae
from jrl.masks import action_mask
from jrl.networks import MLPEncoderConfig
from jrl.networks.config import Encoder
from jrl.networks.encoders import init_params
from jrl.networks.memory import stepper
from jrl.networks.modes import collections_of
from jrl.networks.policy_value import build_policy_value
from jrl.schedules import Clock, linear
from jrl.settings import Fraction, LearningRate, Limit, NonNegative, setting
from jrl.spaces import Spec
from jrl.transition import Transition
from jrl.updates import Learner, PPOBatch, ppo_update
from jrl.updates.discount import discounts
from jrl.updates.learner import Metrics
from jrl.updates.ppo import without_noise


class PPOState(State):
    """The policy-and-value network, and the rewards' normaliser if that is switched on."""

    learner: Learner
    rewards: RewardNormalizer | None


class PPO(OnPolicy[PPOState]):
    """Proximal policy optimisation (Schulman et al., 2017), for any actions."""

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
    vf_coef: NonNegative = setting(0.5, "The weight of the value's squared error.")
    ent_coef: NonNegative = setting(0.0, "The weight of the entropy bonus.")
    linear_ent_decay: bool = setting(False, "Lower that weight linearly to 0 over the run.")
    free_log_std: bool = setting(True, "One learned deviation for all states, if continuous.")
    normalize_advantage: bool = setting(True, "Standardise each batch's advantages.")
    normalize_rewards: bool = setting(False, "Scale rewards by the deviation of the returns.")

    def network(self, spec: Spec) -> nn.Module:
        """Return the Flax module whose params the state holds."""
        return build_policy_value(self.encoder, spec, self.default_mlp, self.free_log_std)

    def initial_state(self, key: Array, spec: Spec, clock: Clock) -> PPOState:
        params = init_params(self.network(spec), key, spec.observation)
        optimizer = self.transform(self.learning_rate, clock)
        learner = Learner.create(params, optimizer, False, collections_of(params))
        rewards = RewardNormalizer.create(self.num_envs) if self.normalize_rewards else None
        return PPOState(spec, clock, learner, rewards)

    def values(self, state: PPOState, obs: Any, carry: Any = None) -> Array:
        """Return the critic's values `[batch]`, in the environment's units of reward."""
        obs, network = read(state, obs), self.network(inner(state).spec)
        (_, value), _ = stepper(network, state.learner.params)(obs, carry)
        return value if state.rewards is None else value * state.rewards.scale

    def policy(self, key: Array, state: PPOState, obs: Any, carry: Any, explore: bool) -> Decision:
        step = stepper(self.network(state.spec), state.learner.params, key)
        (outputs, _), after = step(obs, carry)
        policy = distribution(state.spec.action, outputs, action_mask(obs))
        sample = policy.sample(key) if explore else policy.mode()
        extras = {"sample": sample, "log_prob": policy.log_prob(sample)}
        return Decision(policy.to_action(sample), after, extras | remember(carry, after))

    def with_targets(self, state: PPOState, rollout: Transition) -> tuple[PPOState, Transition]:
        if state.rewards is not None:
            rewards = state.rewards.add(rollout, self.gamma)
            state = state.replace(rewards=rewards)
            rollout = rollout.replace(reward=rewards(rollout.reward))
        network, params = self.network(state.spec), state.learner.params
        (outputs, value), (_, next_value) = along(network, params, rollout)
        flags = rollout.terminated, rollout.truncated
        advantage = gae(
            rollout.reward, value, next_value, *flags, gamma=self.gamma, gae_lambda=self.gae_lambda
        )
        extras = rollout.extras or _as_if_acted(outputs, rollout, state.spec.action)
        targets = {"advantage": advantage, "target": advantage + value}
        return state, rollout.replace(extras=extras | targets)

    def learn(self, key: Array, state: PPOState, batch: Transition) -> tuple[PPOState, Metrics]:
        steps, apply, train_apply = as_steps(self.network(state.spec), batch, key)
        extras = (steps.extras[name] for name in ("sample", "log_prob", "advantage", "target"))
        lesson = Lesson(key, state, steps, discounts(steps, self.gamma), apply, apply)
        rows = PPOBatch(steps.obs, *extras)
        rows = rows._replace(target=self.adjust_target(lesson, rows.target))
        learner, metrics = ppo_update(
            state.learner,
            without_noise(rows, steps.weight) if self.normalize_advantage else rows,
            apply=apply,
            train_apply=train_apply,
            optimizer=self.transform(self.learning_rate, state.clock),
            space=state.spec.action,
            clip_range=self.clip_range,
            vf_coef=self.vf_coef,
            ent_coef=self._entropy_weight(state.clock),
            normalize_advantage=self.normalize_advantage,
            weight=steps.weight,
            extra_loss=partial(self.extra_loss, lesson),
        )
        return state.replace(learner=learner), metrics

    def adjust_target(self, lesson: Lesson, target: Array) -> Array:
        """Return what the value regresses on, given the usual `target` `[batch]`."""
        return target

    def extra_loss(self, lesson: Lesson, params: Any) -> tuple[ArrayLike, Metrics]:
        """Return a scalar to add to the loss of `params`, and metrics for the history."""
        return 0.0, {}

    def _entropy_weight(self, clock: Clock) -> Any:
        if not self.linear_ent_decay:
            return self.ent_coef
        return linear(self.ent_coef, 0.0, clock.length, clock.now)


def _as_if_acted(outputs: Array, rollout: Transition, space: Any) -> dict[str, Array]:
    """Return the extras for a rollout that holds none, taking it to be the present policy's."""
    policy = distribution(space, outputs, action_mask(rollout.obs))
    sample = policy.to_sample(rollout.action)
    return {"sample": sample, "log_prob": policy.log_prob(sample)}
