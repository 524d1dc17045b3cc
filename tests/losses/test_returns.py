import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl.losses import gae, n_step_transition, q_lambda_targets

STEP = st.tuples(st.integers(-9, 9), st.booleans(), st.booleans())


def window(rewards, terminated, truncated):
    time = jnp.arange(len(rewards))[None]
    fields = jnp.array([rewards], float), time + 1, jnp.array([terminated]), jnp.array([truncated])
    return jrl.Transition(time, time + 10, *fields)


def test_a_time_limit_cuts_the_window_but_still_bootstraps():
    folded, gamma = n_step_transition(window([1, 2, 4], [False] * 3, [False, True, False]), 0.5)
    assert (folded.obs, folded.action, folded.reward, folded.next_obs) == (0, 10, 2.0, 2)
    assert (gamma, folded.terminated, folded.truncated) == (0.25, False, True)


@given(st.lists(STEP, min_size=4, max_size=4), st.sampled_from([0.0, 0.5, 0.9, 1.0]))
def test_folding_agrees_with_a_plain_loop(steps, gamma):
    total = 0.0
    for count, (reward, terminated, truncated) in enumerate(steps, start=1):
        total += gamma ** (count - 1) * reward
        if terminated or truncated:
            break
    folded, discount = n_step_transition(window(*zip(*steps, strict=True)), gamma)
    assert folded.reward[0] == pytest.approx(total, abs=1e-5)
    assert discount[0] == pytest.approx(gamma**count)
    assert (folded.next_obs[0], folded.terminated[0]) == (count, terminated)


def flags(*values):
    return np.array(values, bool)


def test_gae_bootstraps_at_a_time_limit_and_nothing_leaks_from_the_next_episode():
    reward, next_value = np.array([1.0, 1.0, 100.0]), np.array([0.0, 10.0, 7.0])
    advantage = gae(
        reward, np.zeros(3), next_value, flags(0, 0, 1), flags(0, 1, 0), gamma=0.9, gae_lambda=0.5
    )
    np.testing.assert_allclose(advantage, [1 + 0.45 * 10, 10, 100], rtol=1e-6)


@pytest.mark.parametrize(
    ("q_lambda", "truncated", "targets"),
    [(0, (0, 0, 0), [10, 20, 30]), (0.5, (0, 0, 0), [17.5, 25, 30]), (1, (0, 1, 0), [20, 20, 30])],
)
def test_q_lambda_blends_the_next_value_with_the_next_target(q_lambda, truncated, targets):
    arrays = np.zeros(3), np.array([10.0, 20.0, 30.0]), flags(0, 0, 0), flags(*truncated)
    np.testing.assert_allclose(q_lambda_targets(*arrays, gamma=1.0, q_lambda=q_lambda), targets)
