"""An algorithm whose scores are known in advance, and that compiles in a moment."""

import jax
import jax.numpy as jnp

from jrl.algorithms import Decision, OnPolicy, State
from jrl.settings import Size, setting
from jrl.testing import Choice
from jrl.testing.probes import ProbeParams


class Dial(Choice):
    """One step that pays `reward` times the action. Random play therefore scores 0."""

    def __init__(self):
        super().__init__(continuous_actions=True)

    @property
    def default_params(self):
        return ProbeParams(max_steps_in_episode=1)

    def outcome(self, state, action):
        return action[0], True


class DialState(State):
    luck: jax.Array
    level: jax.Array


class Scripted(OnPolicy[DialState]):
    """Each round of 10 steps adds `rate` to its action, or `-rate` once `turn` steps are done."""

    rate: float = setting(0.01, "What a round adds.")
    turn: float = setting(1e9, "The steps after which it falls.")
    noise: float = setting(0.0, "The spread of an offset that each seed and rate draws once.")
    limit: float = setting(1e9, "A rate above this diverges.")
    num_envs: Size = 1
    n_steps: Size = 10
    batch_size: Size = 10
    n_epochs: Size = 1

    def initial_state(self, key, spec, clock):
        key = jax.random.fold_in(key, jnp.asarray(self.rate).view(jnp.uint32))
        return DialState(spec, clock, self.noise * jax.random.normal(key), jnp.float32(0))

    def policy(self, key, state, obs, carry, explore):
        return Decision(jnp.full_like(obs, state.luck + state.level), None, None)

    def with_targets(self, state, rollout):
        return state, rollout.replace(extras={"target": rollout.reward})

    def learn(self, key, state, batch):
        step = jnp.where(state.clock.now < self.turn, self.rate, -self.rate)
        step = jnp.where(self.rate > self.limit, jnp.nan, step)
        return state.replace(level=state.level + step), {"span": state.clock.length}


QUIET = {"steps": 80, "eval_episodes": 1, "progress": False}
