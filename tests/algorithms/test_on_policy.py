import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces

import jrl
from jrl.algorithms.parts.normalizers import Moments, RewardNormalizer
from jrl.networks import ActorCriticEncoderConfig, FullyConnectedNetwork
from jrl.testing import Chain, Choice, Endless
from tests.helpers import (
    MEMORY,
    TINY,
    Forbidden,
    Recall,
    assert_close,
    assert_same,
    small_on_policy,
)


def train(algo, env, steps=12_800):
    algo = algo.replace(linear_lr_decay=True)
    return jrl.train(algo, env, key=jax.random.key(0), steps=steps, evaluations=2)


def test_time_limit_does_not_stop_bootstrapping():
    ppo, pqn = (train(small_on_policy(cls), Endless(), 25_600) for cls in (jrl.PPO, jrl.PQN))
    assert ppo.algo.values(ppo.state, [[1.0]]) == pytest.approx(10, abs=0.1)
    np.testing.assert_allclose(pqn.algo.q_values(pqn.state, [[1.0]]), 10, atol=0.1)


def test_termination_stops_bootstrapping_in_a_fully_connected_network():
    run = train(small_on_policy(encoder=FullyConnectedNetwork(fcnet_hiddens=[16])), Chain())
    np.testing.assert_allclose(
        run.algo.values(run.state, [[0], [1], [2]]), [0.81, 0.9, 1], atol=0.03
    )


def test_a_masked_action_is_never_taken():
    shared = ActorCriticEncoderConfig(base_encoder_config=TINY)
    history = train(small_on_policy(encoder=shared, ent_coef=0.01), Forbidden()).history
    assert history["train_return"].max() <= 1
    assert history["eval_return"][-1] == 1


class Far(Choice):
    """Sides near 1,000, unbounded actions, and rewards in the hundreds."""

    def get_obs(self, state, params=None, key=None):
        return 1000 + state.side[None]

    def action_space(self, params):
        return spaces.Box(-jnp.inf, jnp.inf, (1,))


def test_normalisers_learn_the_moments_and_are_kept_with_the_run(key):
    algo = small_on_policy(normalize_observations=True, normalize_rewards=True, free_log_std=False)
    run = train(algo.replace(learning_rate=3e-3), jrl.make(Far(True), reward=300.0), 25_600)
    moments = run.state.observations.moments
    assert_close((moments.mean, moments.variance, moments.count), (1000, 1, 25_600), atol=0.03)
    assert_close(algo.act(key, run.state, [[999], [1001]]).action, np.array([[-0.5], [0.5]]), 0.1)
    assert algo.values(run.state, [[999]]) == pytest.approx(300, rel=0.1)


def test_moments_equal_numpys_however_the_data_is_cut():
    data = np.random.default_rng(0).normal(3, 2, (50, 2)).astype(np.float32)
    moments = Moments.create((2,)).add(data[:7]).add(data[7:])
    assert_close((moments.mean, moments.variance), (data.mean(axis=0), data.var(axis=0)))


def test_the_running_return_restarts_with_each_episode():
    rollout = jrl.Transition(None, None, jnp.ones((1, 4)), None, jnp.array([[0, 1, 0, 0]], bool))
    assert RewardNormalizer.create(1).add(rollout, 0.5)(1.0) == pytest.approx(
        1 / np.std([1, 1.5] * 2)
    )


@pytest.mark.long
def test_ppo_with_memory_recalls_the_side_and_replays_its_carries_exactly():
    run = train(small_on_policy(encoder=MEMORY, n_epochs=1, batch_size=64), Recall())
    assert run.history["eval_return"][-1] == 1
    # With one step for each rollout, the policy that learns is the very one that acted.
    np.testing.assert_allclose(run.history["approx_kl"], 0, atol=1e-7)


def test_update_takes_a_plain_batch_as_the_present_policys(key):
    algo = small_on_policy(normalize_advantage=False)
    state = algo.init(key, jrl.make(Choice(True)).spec, steps=100)
    batch = jrl.Transition([[1.0]], [[0.5]], [[3.0]], [[1.0]], [1.0])
    _, metrics = algo.update(key, state, batch)
    assert metrics["policy_loss"] == pytest.approx(algo.values(state, [[1.0]])[0] - 3)


class Forgetful(jrl.algorithms.OnPolicy):
    encoder: jrl.networks.Encoder | None = None


@pytest.mark.parametrize(
    ("cls", "settings", "message"),
    [
        (jrl.PPO, {"batch_size": 4096}, "larger than a rollout"),
        (jrl.PPO, {"encoder": MEMORY, "n_steps": 100}, "n_steps must be a multiple"),
        (Forgetful, {"encoder": MEMORY}, "encoder is recurrent, but Forgetful cannot"),
        (jrl.DQN, {"encoder": FullyConnectedNetwork()}, "serves PPO"),
    ],
)
def test_what_does_not_fit_is_refused(cls, settings, message):
    with pytest.raises(ValueError, match=message):
        cls(**settings)


def test_scaled_rewards_keep_their_order_and_values_their_units():
    class Generous(Choice):
        def outcome(self, state, action):
            return 20.0 + action, True

    run = train(small_on_policy(normalize_rewards=True), Generous())
    assert run.history["eval_return"][-1] == 21
    assert run.algo.values(run.state, [[1.0]]) == pytest.approx(21, abs=0.1)


def test_the_critics_error_moves_no_policy_once_all_returns_are_equal(key):
    algo = small_on_policy()
    state = algo.init(key, jrl.make(Choice()).spec, steps=100)

    def policy_after(reward):
        batch = jrl.Transition([[1.0], [-1.0]], [1, 0], reward, [[1.0], [1.0]], [True, True])
        return algo.update(key, state, batch)[0].learner.params["params"]["policy"]

    assert_same(policy_after([7.0, 7.0]), state.learner.params["params"]["policy"])
    assert policy_after([7.0, 6.0])["bias"][1] > 0


class Picture(Choice):
    """The bright half of a picture shows the action that pays."""

    def get_obs(self, state, params=None, key=None):
        bright = (jnp.arange(8) >= 4) == (state.side > 0)
        return jnp.broadcast_to(bright[None, :, None], (8, 8, 3)) * jnp.uint8(255)

    def observation_space(self, params):
        return spaces.Box(0, 255, (8, 8, 3), jnp.uint8)


@pytest.mark.long
@pytest.mark.parametrize("reward", [0.01, 1, 100])
def test_a_solved_task_stays_solved(reward):
    options = {"steps": 100_000, "seeds": 10, "evaluations": 49, "progress": False}
    history = jrl.sweep(jrl.PPO(), jrl.make(Picture(), reward=reward), **options).history
    assert history["eval_return"][:, 10:].min() == pytest.approx(reward)


def test_the_entropy_bonus_fades_over_the_run(key):
    algo = small_on_policy(ent_coef=0.4, linear_ent_decay=True, vf_coef=0)
    state = algo.advance(algo.init(key, jrl.make(Choice()).spec, steps=100), 75)
    _, metrics = algo.update(key, state, jrl.Transition([[1.0]], [0], [1.0], [[1.0]], [True]))
    bonus = metrics["policy_loss"] - metrics["loss"]
    np.testing.assert_allclose(bonus, 0.1 * metrics["entropy"], rtol=1e-4)
