"""PPO's limits on a rollout's passes, and A2C."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.distributions import distribution
from jrl.networks import FullyConnectedNetwork
from jrl.spaces import Box
from tests.helpers import TINY, assert_close, assert_same, small_on_policy
from tests.team_envs import Roles

SPEC, KEY = jrl.Spec(Box(-1.0, 1.0, (2,)), Box(-1.0, 1.0, (1,))), jax.random.key(0)
LIMITED = small_on_policy(
    target_kl=0.1, clip_range_vf=0.25, linear_clip_decay=True, log_std_init=-1.0
)


def rollout_of(algo):
    chance, shape = np.random.default_rng(0), (algo.num_envs, algo.n_steps)
    obs, action = chance.uniform(-1, 1, (*shape, 2)), chance.uniform(-1, 1, (*shape, 1))
    return jrl.Transition(obs, action, chance.normal(size=shape), obs, np.ones(shape, bool))


@pytest.fixture(scope="module")
def prepared():
    return LIMITED.prepare(LIMITED.init(KEY, SPEC, 1000), rollout_of(LIMITED))


def moved(rows, **shifts):
    return rows.replace(extras=rows.extras | {k: rows.extras[k] + x for k, x in shifts.items()})


def test_target_kl_undoes_the_step_past_it_and_all_others_until_the_next_rollout(prepared):
    state, rows = prepared
    # exp(x) - 1 - x is 0.1487 at 0.5 and 0.1620 at 0.52, on either side of 1.5 * 0.1.
    assert not LIMITED.update(KEY, state, moved(rows, log_prob=-0.5))[1]["skipped_updates"]
    stopped, _ = LIMITED.update(KEY, state, moved(rows, log_prob=-0.52))
    later, metrics = LIMITED.update(KEY, stopped, rows)
    assert metrics["skipped_updates"] == 1
    assert_same(later.learner, state.learner)
    again, metrics = LIMITED.update(KEY, *LIMITED.prepare(later, rollout_of(LIMITED)))
    assert metrics["skipped_updates"] == 0
    assert_same(again.learner, LIMITED.update(KEY, state, rows)[0].learner)


def test_a_value_counts_only_within_clip_range_vf_of_the_old_one(prepared):
    state, rows = prepared
    value, target = LIMITED.values(state, rows.obs), rows.extras["target"]
    metrics = LIMITED.update(KEY, state, moved(rows, value=1.0))[1]
    assert_close(metrics["value_loss"], np.mean((target - value - 0.75) ** 2))


def test_the_clip_range_falls_with_the_clock(prepared):
    state, rows = prepared
    rows = moved(rows, log_prob=-np.log(np.float32(1.11)))
    at = [LIMITED.update(KEY, LIMITED.advance(state, n), rows)[1] for n in (400, 500)]
    assert [metrics["clip_fraction"] for metrics in at] == [0, 1]  # The ranges are 0.12 and 0.1.


def test_log_std_init_sets_the_first_entropy(prepared):
    entropy = LIMITED.update(KEY, *prepared)[1]["entropy"]
    assert entropy == pytest.approx(-1 + np.log(2 * np.pi * np.e) / 2, abs=1e-6)


@pytest.mark.parametrize("other", [{"free_log_std": False}, {"encoder": FullyConnectedNetwork()}])
def test_a_head_with_its_own_deviations_refuses_log_std_init(other):
    with pytest.raises(ValueError, match="log_std_init"):
        jrl.PPO(log_std_init=-1, **other)


@pytest.mark.long
def test_a2c_follows_the_plain_policy_gradient():
    algo = jrl.A2C(encoder=TINY, optimizer="sgd", learning_rate=1.0, max_grad_norm=None)
    state, rows = algo.prepare(algo.init(KEY, SPEC, 1000), rollout_of(algo))

    def loss(params):
        outputs, value = algo.network(SPEC).apply(params, rows.obs)
        log_prob = distribution(SPEC.action, outputs).log_prob(rows.action)
        error = rows.reward - value
        return jnp.mean(0.5 * error**2 - jax.lax.stop_gradient(error) * log_prob)

    params = state.learner.params
    assert algo.samples * algo.passes == len(rows.reward)
    expected = optax.tree.sub(params, jax.grad(loss)(params))
    assert_close(algo.update(KEY, state, rows)[0].learner.params, expected)


@pytest.mark.long
def test_a_team_stops_at_target_kl_and_clips_its_values():
    algo = small_on_policy(jrl.MAPPO, target_kl=1e-6, clip_range_vf=0.2, linear_clip_decay=True)
    run = jrl.train(algo, Roles(), key=KEY, steps=128, evaluations=1, eval_episodes=1)
    # Of a rollout's four steps, only the first finds the policy unmoved.
    assert run.history["skipped_updates"][-1] == 0.75
    assert np.isfinite(run.history["value_loss"]).all()
