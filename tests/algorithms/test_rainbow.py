import jax
import numpy as np
import pytest

import jrl
from jrl.networks import NoisyDense
from jrl.testing import Choice, Endless
from tests.helpers import Forbidden, small, small_dqn


def train(algo, env, steps=12_000):
    return jrl.train(algo, env, key=jax.random.key(0), steps=steps, evaluations=2)


@pytest.mark.parametrize("distribution", ["categorical", "quantile"])
@pytest.mark.long
def test_a_distribution_bootstraps_through_time_limits(distribution):
    algo = small_dqn(distribution=distribution, atoms=8, v_min=0, v_max=14, n_step=2, dueling=True)
    run = train(algo, Endless())
    np.testing.assert_allclose(algo.q_values(run.state, [[1.0]]), 10, atol=0.15)


@pytest.mark.long
def test_rainbow_explores_by_noise_alone_and_keeps_to_the_mask(key):
    sizes = {name: getattr(small_dqn(), name) for name in ("encoder", "num_envs", "batch_size")}
    algo = jrl.Rainbow(
        **sizes, buffer_size=512, learning_starts=64, atoms=5, v_min=0, v_max=1, head_dims=[8]
    )
    run = train(algo, Forbidden(), 4_000)
    assert run.history["train_return"].max() <= 1
    assert run.history["eval_return"][-1] == 1
    assert len(np.unique(run.replay.tree.weights)) > 10

    fresh = algo.init(key, run.env.spec, steps=100)
    obs = {"observation": [[1.0]], "action_mask": [[0, 1, 1]]}

    def actions(explore):
        act = jax.vmap(lambda key: algo.act(key, fresh, obs, explore).action[0])
        return set(act(jax.random.split(key, 200)).tolist())

    assert (algo.epsilon(fresh), actions(True), len(actions(False))) == (0, {1, 2}, 1)


def test_noise_has_the_variance_of_its_factors(key):
    layer, x = NoisyDense(2), np.ones(4, np.float32)
    params = layer.init(key, x)
    y = jax.vmap(lambda key: layer.apply(params, x, rngs={"noise": key}))(
        jax.random.split(key, 20_000)
    )
    factor = np.sqrt(2 / np.pi)
    np.testing.assert_allclose(y.mean(axis=0), layer.apply(params, x), atol=0.02)
    np.testing.assert_allclose(y.var(axis=0), 0.25**2 * factor * (4 * factor + 1), rtol=0.05)


@pytest.mark.parametrize(("algo", "continuous"), [(small_dqn(), False), (small(jrl.DDPG), True)])
def test_weights_scale_each_rows_loss(key, algo, continuous):
    state = algo.init(key, jrl.make(Choice(continuous)).spec, steps=100)
    batch = jrl.Transition(
        [[1.0], [-1.0]], [0, 1], [5.0, -3.0], [[1.0], [1.0]], [0, 1], weight=[0.5, 0]
    )
    _, metrics = algo.update(key, state, batch)
    assert metrics["loss"] == pytest.approx(0.5 * metrics["td_error"][0] ** 2 / 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"v_min": 3, "v_max": 1}, "v_min must be below v_max"),
        ({"atoms": 1}, "atoms must be at least 2"),
        ({"loss": "huber"}, "loss='huber' excludes distribution"),
    ],
)
def test_bad_options_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        jrl.Rainbow(**settings)


@pytest.mark.parametrize("reward", [400.0, pytest.param(-5e4, marks=pytest.mark.long)])
def test_returns_beyond_the_atoms_are_not_clipped(reward, key):
    algo = small_dqn(distribution="categorical", learning_rate=1e-2)
    run = jrl.train(algo, jrl.make(Choice(), reward=reward), key=key, steps=4_000, evaluations=1)
    values = algo.q_values(run.state, [[-1.0], [1.0]])
    np.testing.assert_allclose(values, reward * np.eye(2), atol=0.03 * abs(reward))


def test_bounds_that_are_given_hold(key):
    algo = small_dqn(distribution="categorical", v_max=10.0)
    batch = jrl.Transition([[1.0]], [0], [400.0], [[1.0]], [True])
    assert algo.update(key, algo.init(key, jrl.make(Choice()).spec, 1), batch)[0].stretch == 1
