"""One algorithm with one setting, for any actions and observations at any scale."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jrl.algorithms.base.soft_agent import AgentState, SoftAgent
from jrl.losses import categorical_loss, histogram_target, td_target
from jrl.networks.memory import merge_time
from jrl.networks.normed import vector_of
from jrl.schedules import linear
from jrl.settings import Count, Finite, Fraction, Limit, NonNegative, Rate, Size, fixed, setting
from jrl.spaces.choices import to_index
from jrl.transition import Transition
from jrl.updates import temperature_update
from jrl.updates.learner import Metrics

# Actions that tie would else drive the temperature to 0.
_LOG_TEMPERATURES = -14.0, 0.0


class Agent(SoftAgent):
    """An off-policy agent that needs no tuning, for any actions, on vectors and pictures.

    Its critics classify the return, in units of the largest target so far. They have batch norm and
    weights of unit length, as XQC's and FlashSAC's do, and like MR.Q's predict what happens next.
    The policy maximises value and entropy: by a softmax over the values for one `Discrete` action,
    and otherwise by an actor.
    """

    tunable: ClassVar[tuple[str, ...]] = ("gamma", "tau", "pessimism")

    num_envs: Size = 4
    train_freq: Size = 2
    tau: Rate = 0.03
    learning_starts: Count = 256
    normalize_observations: bool = True
    linear_lr_decay: bool = True
    max_grad_norm: Limit | None = None
    policy_delay: Size = setting(2, "Critic steps for each step of the actor.")
    temperature_rate: NonNegative = setting(3e-3, "The step size of the log temperature.")
    entropy_start: Finite = setting(-0.4, "The entropy sought at first, for each entry of a box.")
    entropy_end: Finite = setting(-0.8, "That at the end of the run.")
    choice_start: Fraction = setting(0.5, "The same for a choice, as a share of its highest.")
    choice_end: Fraction = setting(0.05, "That at the end of the run.")
    target_update_interval = fixed(None)

    def learn(self, key: Array, state: AgentState, batch: Transition) -> tuple[Any, Metrics]:
        lesson, (next_key, actor_key) = self._lesson(key, state, batch), jax.random.split(key)
        batch, critics = lesson.batch, self._critics(state.spec)

        # Present and next pairs are one batch, so that its statistics are those of both.
        later = self._choose(next_key, state, batch.next_obs)
        pairs = (batch.obs, self._encoded(state.spec, batch.action)), (batch.next_obs, later.action)
        both = merge_time(jax.tree.map(lambda *x: jnp.stack(x, axis=1), *pairs))
        forward = partial(critics._learning, both, key)
        (next_logits, *_), _ = forward(state.critic.target_params)
        next_value = later.expected(jnp.clip(self._value(next_logits[1::2]), -1, 1))
        target = td_target(batch.reward, lesson.discount, state.target_reach * next_value)
        target = self.adjusted(lesson, target)
        reach = jnp.maximum(state.reach, jnp.abs(target).max())
        change = vector_of(state.spec.observation, batch.next_obs)
        change -= vector_of(state.spec.observation, batch.obs)

        def critic_loss(outputs: tuple[Array, ...]) -> tuple[Array, Metrics]:
            logits, *predicted = (x[::2] for x in outputs)
            if later.probs is not None:
                taken = jax.nn.one_hot(to_index(state.spec.action, batch.action), logits.shape[2])
                logits = (logits * taken[:, None, :, None]).sum(axis=2)
            loss = self._misfit(logits, target / reach)
            if predicted and self.prediction_coef is not None:
                errors = jnp.square(predicted[0] - change[:, None])
                loss += self.prediction_coef * errors.mean(axis=(1, 2))
            q = reach * self._value(logits)
            return batch.mean(loss), {"q": q.mean(), "td_error": (target - q) / reach}

        critic, metrics = self.fit(
            lesson._replace(forward=forward), state.critic, critic_loss, self._rate
        )
        state = state.replace(critic=self._rescaled(critic).move_target(self.tau), reach=reach)
        state = state.replace(
            target_reach=state.target_reach + self.tau * (reach - state.target_reach),
            temperature=self._tuned(state, later.entropy, batch.next_obs),
            updates=state.updates + 1,
            is_past_start=self._is_past_start(state),
        )
        if state.actor is not None:
            step = partial(self._fit_actor, actor_key, batch)
            state = jax.lax.cond(state.updates % self.policy_delay == 0, step, lambda x: x, state)
        more = {"entropy": later.entropy.mean(), "temperature": jnp.exp(state.temperature.params)}
        return state, metrics | more

    def _misfit(self, logits: Array, share: Array) -> Array:
        """Return the critics' mean loss `[batch]`, for a target that is a `share` of the reach."""
        histogram = histogram_target(share, self._atoms)
        return jax.vmap(categorical_loss, (1, None), 1)(logits, histogram).mean(axis=1)

    def _fit_actor(self, key: Array, batch: Transition, state: AgentState) -> AgentState:
        actor, critics = self._actor(state.spec), self._critics(state.spec)

        def loss(outputs: tuple[Array]) -> tuple[Array, Metrics]:
            sample = self._head(state.spec).sample(key, outputs[0], batch.obs)
            logits = critics.step(state.critic.params, (batch.obs, sample.action)).outputs[0]
            soft = self._value(logits) / jnp.exp(state.temperature.params) - sample.log_prob
            return -batch.mean(soft), {}

        assert state.actor is not None
        forward = partial(actor._learning, (batch.obs, None), key)
        learner, _ = state.actor.fit(forward, loss, self.transform(self._rate, state.clock))
        return state.replace(actor=self._rescaled(learner))

    def _tuned(self, state: AgentState, entropy: Array, obs: Any) -> Any:
        """Move the temperature toward an entropy that falls over the run."""
        ends = (self.entropy_start, self.entropy_end), (self.choice_start, self.choice_end)
        now = (linear(*each, state.clock.length, state.clock.now) for each in ends)
        goal = self._head(state.spec).target_entropy(jax.tree.map(lambda x: x[:, None], obs), *now)
        optimizer = optax.adam(self.temperature_rate)
        tuned = temperature_update(
            state.temperature, entropy.mean(), goal.mean(), optimizer=optimizer
        )
        return tuned.replace(params=jnp.clip(tuned.params, *_LOG_TEMPERATURES))
