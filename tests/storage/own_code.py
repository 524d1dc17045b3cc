"""A user's code, as it was when tests/data/release-0.1 was written with it. Never edit it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from gymnax.environments import spaces

import jrl
from jrl.algorithms import Decision, OffPolicy, State
from jrl.distributions import epsilon_greedy
from jrl.losses import pick, td_target
from jrl.networks import Encoder, build_encoder
from jrl.settings import Positive, setting
from jrl.testing import Choice
from jrl.updates import Learner


class Flags(Choice):
    """The side is shown as two flags in uint8."""

    def get_obs(self, state, params=None, key=None):
        return jnp.array([state.side < 0, state.side > 0], jnp.uint8)

    def observation_space(self, params):
        return spaces.Box(0, 1, (2,), jnp.uint8)


class Planes(Choice):
    """The side is the brightness of a picture's first channel, and channels come first."""

    def get_obs(self, state, params=None, key=None):
        return jnp.full((3, 14, 14), 40, jnp.uint8).at[0].set(jnp.uint8(127 + 100 * state.side))

    def observation_space(self, params):
        return spaces.Box(0, 255, (3, 14, 14), jnp.uint8)


class Squash(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, obs):
        return jnp.tanh(nn.Dense(self.width)(obs))


class SoftState(State):
    learner: Learner
    updates: jax.Array


class SoftQ(OffPolicy):
    """Soft Q-learning."""

    encoder: Encoder | None = setting(None, "Observations to features.")
    learning_rate: Positive = setting(1e-2, "The optimizer's step size.")
    temperature: Positive = setting(0.1, "Of the soft maximum.")

    def network(self, spec):
        encoder = build_encoder(self.encoder, spec.observation)
        return nn.Sequential([encoder, nn.Dense(spec.action.n)])

    def initial_state(self, key, spec, clock):
        params = self.network(spec).init(key, jrl.spaces.zeros(spec.observation, 1))
        learner = Learner.create(params, self.transform(self.learning_rate, clock))
        return SoftState(spec, clock, learner, jnp.int32(0))

    def q_values(self, state, obs):
        return self.network(state.spec).apply(state.learner.params, obs)

    def policy(self, key, state, obs, carry, explore):
        return Decision(epsilon_greedy(key, self.q_values(state, obs), 0.3 * explore))

    def learn(self, key, state, batch):
        apply, (batch, gamma) = self.network(state.spec).apply, self.fold(batch)
        next_q = apply(state.learner.target_params, batch.next_obs)
        value = self.temperature * nn.logsumexp(next_q / self.temperature, axis=-1)
        target = td_target(batch.reward, gamma * ~batch.terminated, value)

        def loss(params):
            return batch.mean((target - pick(apply(params, batch.obs), batch.action)) ** 2), {}

        optimizer = self.transform(self.learning_rate, state.clock)
        learner, metrics = state.learner.minimize(loss, optimizer)
        clock, tau = self.target_step(state.clock)
        return SoftState(state.spec, clock, learner.move_target(tau), state.updates + 1), metrics
