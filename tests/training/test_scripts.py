"""Scripted players and reset seeds."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.testing import Choice
from tests.host_envs import Counter, Leaving, Parts

CART = "gymnasium/CartPole-v1"
SIDE = 1


def lean(key, obs):
    if obs[2] > 0:
        return 1
    return 0


def by_hand(env, script, seed):
    (obs, _), total, done = env.reset(seed=seed), 0.0, False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(script(None, obs))
        total, done = total + reward, terminated or truncated
    return total


def test_a_numpy_script_meets_gymnasiums_own_episodes():
    seeds = [*range(100, 118), 7, 7, 2**32 - 1]  # More than are played side by side.
    expected = [by_hand(gymnasium.make("CartPole-v1"), lean, seed) for seed in seeds]
    assert len(set(expected)) > 5
    assert jrl.evaluate(lean, env=CART, seeds=seeds).tolist() == expected


@pytest.mark.long
@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_a_vector_env_gives_each_seed_its_own_episode(mode):
    def make():
        return gymnasium.make_vec("CartPole-v1", 3 if mode == "sync" else 1, mode)

    expected = [by_hand(gymnasium.make("CartPole-v1"), lean, seed) for seed in (9, 2, 40, 5)]
    assert jrl.evaluate(lean, env=make, seeds=[9, 2, 40, 5]).tolist() == expected


@pytest.mark.long
def test_a_seed_fixes_a_slippery_lake_for_a_script_and_a_run(key):
    def down(key, obs):
        return [1, 2, 1, 0][obs % 4]

    lake = gymnasium.make("FrozenLake-v1")
    expected = [by_hand(lake, down, seed) for seed in range(200)]
    assert 0 < sum(expected) < 200
    assert jrl.evaluate(down, env="gymnasium/FrozenLake-v1", seeds=200).tolist() == expected
    run = jrl.train(jrl.DQN(num_envs=2, learning_starts=8), CART, key=key, steps=64, evaluations=1)

    def greedy(key, obs):
        return int(run.algo.act(run.key, run.state, obs[None]).action[0])

    expected = [by_hand(gymnasium.make("CartPole-v1"), greedy, seed) for seed in range(20)]
    assert jrl.evaluate(run, seeds=20).tolist() == expected
    assert jrl.evaluate(greedy, env=CART, seeds=20).tolist() == expected


def test_in_jax_a_seed_is_one_episode_whatever_the_key_and_its_neighbours(key):
    class Noisy(Choice):
        def step_env(self, key, state, action, params):
            obs, state, _, done, info = super().step_env(key, state, action, params)
            return obs, state, 10 * state.side + jax.random.uniform(key), done, info

    env = jrl.make(Noisy())
    first = jrl.evaluate("random", env=env, seeds=range(6))
    again = jrl.evaluate("random", env=env, seeds=np.arange(6.0)[::-1, None], key=key)
    np.testing.assert_array_equal(first, again[::-1])
    sides = [env.reset(jax.random.key(seed))[1].side for seed in range(6)]
    np.testing.assert_array_equal(np.sign(first), sides)
    assert len(set(first.tolist())) == 6


def test_a_script_on_the_host_is_asked_for_the_living_and_draws_by_the_key(key):
    seen = []

    def scout(key, obs):
        seen.append(obs[0])
        return obs[0] < 2

    def base(key, obs):
        return np.random.randint(2)

    options = {"env": Leaving, "key": key, "episodes": 8}
    returns = jrl.cross_play({"scout": scout, "base": base}, **options)
    assert returns["scout"].tolist() == [3] * 8
    assert sorted(seen) == [0] * 16 + [1] * 8 + [2] * 8
    assert len(set(returns["base"].tolist())) > 1
    again = jrl.cross_play({"scout": scout, "base": base}, **options)
    np.testing.assert_array_equal(returns["base"], again["base"])


@pytest.mark.long
def test_a_script_on_the_host_may_use_its_key_parts_wrappers_and_be_drawn(key):
    def parts(key, obs):
        return obs["observation"]["z"] - 3, 3.0

    assert jrl.evaluate(parts, env=Parts, seeds=5).tolist() == [1] * 5
    coin = jrl.evaluate(lambda key, obs: jax.random.bernoulli(key), env=Counter, key=key)
    assert set(coin.tolist()) == {0, 1, 2, 3}
    twice = jrl.wrappers.repeat_action(Counter, 2)
    assert jrl.evaluate(lambda key, obs: 1, env=twice, seeds=2).tolist() == [3, 3]
    assert jrl.evaluate(lambda key, obs: 1, env=Leaving, seeds=2).tolist() == [7, 7]
    mixed = jrl.cross_play({"scout": "random", "base": lambda key, obs: 1}, env=Leaving, seeds=20)
    assert set(mixed["base"].tolist()) == {3} != set(mixed["scout"].tolist())
    frames = jrl.render(lambda key, obs: 0 if obs[0] else 1, env=Counter, seed=3).frames
    assert frames[:, 0, 0, 0].tolist() == [0, 1]

    def traced(key, obs):
        return obs[2] > 0

    length = jrl.evaluate(traced, env="CartPole-v1", seeds=[4])[0]
    assert len(jrl.render(traced, env="CartPole-v1", seed=4).frames) == length
    jitted = jax.jit(lambda key: jrl.evaluate(traced, env="CartPole-v1", seeds=[4], key=key))
    assert jitted(key)[0] == length


def test_an_edit_to_what_a_traced_script_reads_counts(monkeypatch):
    def script(key, obs):
        return jnp.where(SIDE * obs[0] > 0, 1, 0)

    assert jrl.evaluate(script, env=Choice(), seeds=6).tolist() == [1] * 6
    monkeypatch.setitem(globals(), "SIDE", -1)
    assert jrl.evaluate(script, env=Choice(), seeds=6).tolist() == [0] * 6


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        (lambda key, obs: None, {}, "must be numbers, not None"),
        (lambda key, obs: 0.5, {}, "whole numbers from 0 to 1, not 0.5"),
        (lambda key, obs: obs, {}, r"has shape \(4,\)"),
        (lambda obs: 0, {}, r"function of \(key, obs\)"),
        (lean, {"env": "CartPole-v1"}, "jnp.where in place of `if`"),
        (lean, {"episodes": 5}, "there are 16 seeds"),
        (lean, {"seeds": [-1]}, "at least 0"),
        (lean, {"seeds": []}, "empty"),
        (lean, {"seeds": None}, "key must be"),
    ],
)
def test_a_bad_script_or_seed_is_named(script, options, message):
    with pytest.raises(ValueError, match=message):
        jrl.evaluate(script, **{"env": CART, "seeds": 16} | options)
