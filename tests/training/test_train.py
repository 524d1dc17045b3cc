from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.networks import MLPEncoderConfig
from jrl.testing import Choice, Endless, count_compilations
from tests.helpers import Counting, assert_same, small_dqn


def train(algo=None, env="CartPole-v1", seed=0, **options):
    options = {"steps": 400, "evaluations": 4, "key": jax.random.key(seed)} | options
    return jrl.train(algo or small_dqn(), env, **options)


def test_another_key_and_other_floats_compile_nothing():
    def settings(**changes):
        encoder = MLPEncoderConfig(
            hidden_layer_dims=[8], hidden_layer_weights_initializer=jax.nn.initializers.he_uniform()
        )
        return small_dqn(encoder=encoder, optimizer=partial(optax.adamw, b1=0.8), **changes)

    other_key, rate = jax.random.PRNGKey(5), jnp.float32(0.5)
    with count_compilations() as first:
        train(settings())
    with count_compilations() as second:
        changed = settings(gamma=1, tau=np.float64(0.5), learning_rate=rate)
        train(changed, jrl.make("CartPole-v1", gravity=2), key=other_key, steps=800)
    assert "jit(advance)" in first
    assert second == []


@pytest.mark.long
def test_one_vmap_covers_keys_settings_and_env_params():
    def final(key, gamma, reward):
        env = jrl.make(Endless(), reward=reward)
        run = train(small_dqn(gamma=gamma), env, key=key, steps=8_000)
        return run, run.algo.q_values(run.state, [[1.0]])[0, 0]

    keys = jax.random.split(jax.random.key(0))
    runs, q = jax.jit(jax.vmap(final))(keys, jnp.array([0.5, 0.8]), jnp.array([1.0, -1.0]))
    np.testing.assert_allclose(q, [2, -5], atol=0.1)
    np.testing.assert_array_equal(runs.history["eval_return"], [[5] * 4, [-5] * 4])
    assert runs.history["step"].shape == (2, 4)
    with pytest.raises(ValueError, match=r"jax\.vmap"):
        jrl.evaluate(runs, key=keys[0])


def test_the_number_of_evaluations_does_not_change_what_is_learned():
    assert_same(train(evaluations=4).state, train(evaluations=1, eval_episodes=2).state)


def test_seeds_differ():
    assert train(seed=0).history["loss"][-1] != train(seed=1).history["loss"][-1]


@pytest.mark.parametrize(("steps", "taken"), [(1000, 1000), (1001, 1004), (1e3, 1000), (17, 20)])
def test_the_budget_is_rounded_up_by_less_than_a_round_and_reported(steps, taken):
    run = train(steps=steps)
    assert run.steps == int(run.state.clock) == run.history["step"][-1] == taken


def test_replay_holds_the_observation_before_the_reset(key):
    run = train(env=jrl.make(Counting(), max_steps_in_episode=3))
    steps = run.replay.sample(key, 200)
    np.testing.assert_array_equal(steps.next_obs, steps.obs + 1)
    np.testing.assert_array_equal(steps.truncated, steps.next_obs[..., 0] == 3)
    assert not steps.terminated.any()


def test_evaluation_uses_the_changed_params(key):
    run = train(env=jrl.make(Counting(), max_steps_in_episode=7, reward=2))
    np.testing.assert_array_equal(run.history["eval_return"], 14)
    np.testing.assert_array_equal(run.history["train_return"], 14)
    np.testing.assert_array_equal(jrl.evaluate(run, key=key, episodes=3), [14] * 3)
    np.testing.assert_array_equal(
        jrl.evaluate(run, key=key, episodes=3, env=run.env.replace(reward=1)), [7] * 3
    )


def test_no_loss_is_reported_before_learning_starts():
    history = train(steps=128).history
    np.testing.assert_array_equal(np.isnan(history["loss"]), [True, True, False, False])
    assert not history["diverged"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": "Pendulum-v1"}, r"needs discrete actions, but Pendulum-v1 has .*Box\(-2, 2"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"steps": 1e13}, "the limit is"),
        ({"key": 0}, r"jax.random.key\(0\)"),
        ({"evaluations": 0}, "evaluations must be at least 1"),
        ({"algo": jrl.DQN}, r"such as jrl.DQN\(\)"),
        ({"algo": small_dqn(gamma=np.array([0.5, 0.9]))}, "gamma has shape"),
        ({"algo": small_dqn(encoder=MLPEncoderConfig(input_dims=[3]))}, r"\(3,\).*\(4,\)"),
    ],
)
def test_bad_input_is_refused_before_training_compiles(options, message):
    with count_compilations() as compiled, pytest.raises(ValueError, match=message):
        train(**options)
    assert "jit(_first_loop)" not in compiled


@pytest.mark.long
def test_training_can_be_stepped_through_with_jit_disabled(key):
    algo = small_dqn(learning_starts=4, batch_size=2)
    options = {"key": key, "steps": 12, "evaluations": 1, "eval_episodes": 1}
    with jax.disable_jit():
        loss = jrl.train(algo, Choice(), **options).history["loss"]
    np.testing.assert_allclose(loss, jrl.train(algo, Choice(), **options).history["loss"], 1e-4)
