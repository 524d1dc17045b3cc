import gymnasium
import jax
import numpy as np
import pytest

import jrl
from jrl.testing import Chain, Endless
from tests.helpers import Counting, assert_same


def test_episodes_are_whole_but_for_the_last(key):
    data = jrl.collect("random", env=Chain(), key=key, steps=3_002)
    rows = data.transitions()
    assert (len(data), data.returns.tolist()) == (3_002, [1] * 1_000 + [0])
    np.testing.assert_array_equal(rows.obs[:, 0], np.arange(3_002) % 3)
    np.testing.assert_array_equal(rows.next_obs, rows.obs + 1)
    np.testing.assert_array_equal(rows.terminated, rows.obs[:, 0] == 2)
    assert np.flatnonzero(rows.truncated).tolist() == [3_001]
    assert 0.45 < rows.action.mean() < 0.55


def test_a_time_limit_is_no_termination_and_a_script_is_logged_as_the_env_took_it(key):
    data = jrl.collect(lambda key, obs: obs / 2, env=Counting(True), key=key, steps=10)
    rows = data.transitions()
    assert (data.lengths.tolist(), rows.terminated.any()) == ([5, 5], False)
    assert rows.action[:5, 0].tolist() == [0, 0.5, 1, 1, 1]
    assert rows.next_obs[4, 0] == 5


def test_an_episode_that_never_ends_is_cut_and_too_many_steps_are_refused(key):
    env = jrl.make(Endless(), max_steps_in_episode=10**9)
    assert jrl.collect("random", env=env, key=key, steps=70).lengths.tolist() == [70]
    with pytest.raises(ValueError, match="limit is 20,000,000"):
        jrl.collect("random", env=env, key=key, steps="1e9")


@pytest.mark.long
def test_short_episodes_are_not_favoured(key):
    options = {"env": "CartPole-v1", "key": key}
    mean = jrl.collect("random", steps=200_000, **options).returns.mean()
    assert mean == pytest.approx(
        jrl.evaluate("random", episodes=20_000, **options).mean().item(), abs=0.4
    )


@pytest.mark.long
def test_a_python_env_is_logged_step_for_step_and_by_the_key(key):
    def script(key, obs):
        return int(obs[2] > 0)

    data, again = (
        jrl.collect(script, env="gymnasium/CartPole-v1", key=key, steps=2_500) for _ in "12"
    )
    assert_same(data._table, again._table)
    rows, env = jax.device_get(data.transitions()), gymnasium.make("CartPole-v1").unwrapped
    np.testing.assert_array_equal(rows.action, rows.obs[:, 2] > 0)
    for row in range(0, 2_500, 7):
        env.state, env.steps_beyond_terminated = rows.obs[row], None
        later, _, terminated, *_ = env.step(int(rows.action[row]))
        np.testing.assert_allclose(later, rows.next_obs[row], atol=1e-5)
        assert terminated == rows.terminated[row]
    assert rows.terminated.sum() == len(data.returns) - 1
