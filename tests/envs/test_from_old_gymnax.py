import sys

import jax
import jax.numpy as jnp
import pytest
from flax import struct
from gymnax.environments import spaces

import jrl
from jrl.testing import Endless
from tests.helpers import assert_same, small_dqn


@struct.dataclass
class Rules:
    max_steps_in_episode: int = 3


class Walk:
    """The state is the time and the place. The episode ends at the place 3, or at the limit."""

    default_params = Rules()

    def reset_env(self, key, params):
        return jnp.zeros(2), jnp.zeros(2)

    def step_env(self, key, state, action, params):
        state = state + jnp.array([1, action])
        return state, state, 1.0 * action, self.is_terminal(state, params), {"place": state[1]}

    def is_terminal(self, state, params):
        return (state[0] >= params.max_steps_in_episode) | (state[1] == 3)

    def reset(self, key, params):
        return self.reset_env(key, params)

    def step(self, key, state, action, params):
        obs, state, reward, done, info = self.step_env(key, state, action, params)
        return obs * ~done, state * ~done, reward, done, info

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 9, (2,))


def last_step(env, actions):
    state = env.reset(key := jax.random.key(0))[1]
    for action in actions:
        state = (step := jax.jit(type(env).step)(env, key, state, action)).state
    assert not step.obs.any()
    return step.next_obs.tolist(), bool(step.terminated), bool(step.truncated)


def test_the_limit_is_a_truncation_unless_the_rules_end_the_episode_too():
    assert last_step(jrl.make(Walk()), [1, 0, 1]) == ([3, 2], False, True)
    assert last_step(jrl.make(Walk()), [1, 1, 1]) == ([3, 3], True, False)
    assert last_step(jrl.make(Walk(), max_steps_in_episode=2), [1, 1]) == ([2, 2], False, True)


class Wrapper:
    def __init__(self, env):
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)


class Doubling(Wrapper):
    def step(self, key, state, action, params):
        obs, state, reward, done, info = self._env.step(key, state, action, params)
        return obs, state, 2 * reward, done, info


class DoublingWalk(Walk):
    def step(self, key, state, action, params):
        return Doubling(Walk()).step(key, state, action, params)


@pytest.mark.parametrize("source", [Doubling(Walk()), DoublingWalk(), Wrapper(Doubling(Walk()))])
def test_a_step_that_resets_is_not_bypassed_and_its_limit_still_truncates(source, key):
    env = jrl.make(source)
    assert env.step(key, env.reset(key)[1], 1).reward == 2
    assert last_step(env, [1, 0, 1]) == ([3, 2], False, True)
    assert last_step(env, [1, 1, 1])[1:] == (True, False)


def test_a_limit_that_ends_nothing_truncates_nothing():
    class Unlimited(Walk):
        is_terminal = property()

        def step_env(self, key, state, action, params):
            state = state + jnp.array([1, action])
            return state, state, 1.0, state[1] == 3, {}

    assert last_step(jrl.make(Unlimited()), [0, 1, 1, 1]) == ([4, 3], True, False)


def test_an_env_whose_params_name_no_limit_must_say_that_it_has_none():
    class Bare(Walk):
        default_params = None

        def is_terminal(self, state, params):
            return state[1] == 3

    with pytest.raises(ValueError, match="max_steps_in_episode = None"):
        jrl.make(Bare())
    Bare.max_steps_in_episode = None
    assert last_step(jrl.make(Bare()), [1, 1, 1]) == ([3, 3], True, False)


def test_a_wrappers_step_env_runs_or_is_refused(key):
    class Paying(Wrapper):
        def step_env(self, *inputs):
            obs, state, _, done, info = self._env.step_env(*inputs)
            return obs, state, 7.0, done, info

    env = jrl.make(Paying(Walk()))
    assert env.step(key, env.reset(key)[1], 1).reward == 7
    for inner in Doubling(Walk()), Endless():
        with pytest.raises(ValueError, match="Paying changes `step_env`"):
            jrl.make(Paying(inner))


def test_it_trains_is_tracked_and_comes_back_from_a_checkpoint(key, tmp_path):
    env = jrl.wrappers.track(Walk(), place="last")
    jrl.save(tmp_path, run := jrl.train(small_dqn(), env, key=key, steps=200, evaluations=1))
    assert run.history["train_place"] == run.history["train_return"] > 0
    assert_same(jrl.load(tmp_path, env=Walk()).collector, run.collector)


@pytest.mark.parametrize("suite", ["atari", "playground", "jumanji", "craftax", "pgx"])
def test_a_missing_suite_is_named_with_its_install_command(suite, monkeypatch):
    adapter, package, extra = jrl.envs.suites.SUITES[suite]
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, f"jrl.envs.adapters.{adapter}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ValueError, match=rf"pip install 'jrl-jax\[{extra or suite}\]'"):
        jrl.make(f"{suite}/Any")
