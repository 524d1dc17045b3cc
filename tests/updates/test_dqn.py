import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.updates import Learner, dqn_update
from tests.helpers import assert_same

SGD = optax.sgd(0.1)
BATCH = jrl.Transition(
    obs=jnp.array([0, 1]),
    action=jnp.array([1, 0]),
    reward=jnp.array([1.0, 2.0]),
    next_obs=jnp.array([1, 0]),
    terminated=jnp.array([False, True]),
)


def tabular(batch, **options):
    """Row 0 has Q = 2 and bootstraps from the target's [10, 20]. Row 1 has Q = 4 and ends."""
    learner = Learner.create(jnp.array([[1.0, 2.0], [4.0, 3.0]]), SGD)
    learner = learner.replace(target_params=jnp.array([[7.0, 7.0], [10.0, 20.0]]))
    options = {"gamma": 0.5, "loss": "mse"} | options
    return dqn_update(learner, batch, apply=lambda q, obs: q[obs], optimizer=SGD, **options)


def test_one_squared_error_step_by_hand():
    learner, metrics = tabular(BATCH)
    np.testing.assert_allclose(metrics["td_error"], [9, -2])
    assert metrics["loss"] == 42.5
    np.testing.assert_allclose(learner.params, [[1, 2.9], [3.8, 3]], rtol=1e-6)
    np.testing.assert_array_equal(learner.target_params, [[7, 7], [10, 20]])


def test_huber_bounds_the_step():
    learner, metrics = tabular(BATCH, loss="huber")
    assert metrics["loss"] == 5.0
    np.testing.assert_allclose(learner.params, [[1, 2.05], [3.95, 3]], rtol=1e-6)


def test_double_q_lets_the_online_network_choose():
    assert tabular(BATCH, double=True)[1]["td_error"][0] == 1 + 0.5 * 10 - 2


def test_each_row_may_have_its_own_gamma():
    assert tabular(BATCH, gamma=[[0.25], [0.5]])[1]["td_error"][0] == 1 + 0.25 * 20 - 2


def test_truncation_does_not_stop_bootstrapping():
    assert tabular(BATCH.replace(truncated=[True, True]))[1]["td_error"][0] == 9


@pytest.mark.parametrize("double", [False, True])
def test_a_masked_action_is_not_bootstrapped_from(double):
    obs = {"observation": jnp.zeros((1, 1)), "action_mask": jnp.array([[0, 1]])}
    batch = jrl.Transition(obs, [1], [0.0], obs, [False])
    learner = Learner.create(jnp.array([[100.0, 1.0]]), SGD)
    _, metrics = dqn_update(
        learner, batch, apply=lambda q, obs: q, optimizer=SGD, gamma=1.0, double=double
    )
    assert metrics["td_error"] + metrics["q"] == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"reward": np.array([[1], [2]], np.int64)},
        {"reward": np.array([1, 2], np.float64), "terminated": np.array([[0.0], [1.0]])},
        {"action": np.array([[1.0], [0.0]])},
        {"obs": [0, 1], "action": [1, 0], "reward": [1, 2], "terminated": [False, True]},
    ],
)
def test_a_users_own_batch_gives_the_clean_result(changes):
    assert_same(tabular(BATCH.replace(**changes)), tabular(BATCH))
    assert_same(jax.jit(tabular)(BATCH.replace(**changes)), jax.jit(tabular)(BATCH))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": np.ones((2, 2))}, r"reward has shape \(2, 2\), but \(2,\)"),
        ({"obs": np.zeros(3, int)}, r"obs has shape \(3,\), but the batch has 2 rows"),
        ({"action": [0, 2]}, "action must hold whole numbers from 0 to 1, not 2"),
        ({"terminated": True}, "one flag per row"),
    ],
)
def test_a_wrong_batch_is_refused_by_field(changes, message):
    with pytest.raises(ValueError, match=message):
        tabular(BATCH.replace(**changes))


def test_a_users_module_and_optimizer_fit_a_batch_with_no_env(key):
    net, optimizer = nn.Sequential([nn.Dense(8), nn.tanh, nn.Dense(2)]), optax.adamw(0.03)
    batch = BATCH.replace(obs=np.eye(2), next_obs=np.eye(2), terminated=[1, 1])
    learner = Learner.create(net.init(key, batch.obs), optimizer)
    step = jax.jit(
        lambda x: dqn_update(x, batch, apply=net.apply, optimizer=optimizer, gamma=0.99)[0],
        donate_argnums=0,
    )
    for _ in range(200):
        learner = step(learner)
    q = net.apply(learner.params, batch.obs)
    np.testing.assert_allclose([q[0, 1], q[1, 0]], [1, 2], atol=0.02)
