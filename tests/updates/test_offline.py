"""The offline losses and pure updates, against values worked out by hand."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl import losses
from jrl.updates import Learner, bc_update, cql_update, implicit_q_update, td3bc_update
from tests.helpers import assert_close

SGD = optax.sgd(0.1)
# The second row terminates.
BATCH = jrl.Transition([1.0, 2.0], [[0.5], [-0.5]], [1.0, 2.0], [2.0, 3.0], [False, True])


def learner(params, target=None):
    made = Learner.create(jnp.float32(params), SGD)
    return made if target is None else made.replace(target_params=jnp.float32(target))


def log_prob(mean, obs, action):
    return -((action[:, 0] - mean * obs) ** 2) / 2


def q(weights, obs, action):
    """Two critics, each `weight * (obs + action)`."""
    return weights[None] * (obs[:, None] + action)


def test_bc_climbs_the_weighted_likelihood():
    # The slopes at 0 are action * obs = 0.5 and -1.
    moved, metrics = bc_update(learner(0), BATCH, log_prob=log_prob, optimizer=SGD)
    assert_close((moved.params, metrics["loss"]), (-0.025, 0.125))
    weighted = BATCH.replace(weight=[2, 0])
    assert_close(bc_update(learner(0), weighted, log_prob=log_prob, optimizer=SGD)[0].params, 0.05)


@pytest.mark.parametrize("pull", [0.0, 2.0])
def test_td3bc_regresses_on_the_lower_target_and_clones(pull, key):
    # The next action is 0.25 * 2 = 0.5, whose lower value is 0.4 * 2.5 = 1, less pull * 0.5 ** 2.
    # The first critic gives 1.5 twice, for targets of 1.5 (or 1.25) and 2.
    actor, critic, metrics = td3bc_update(
        key,
        learner(0, 0.25),
        learner([1, 2], [0.4, 0.8]),
        BATCH,
        policy=lambda params, obs: params * obs[:, None],
        q=q,
        optimizer=SGD,
        gamma=0.5,
        alpha=2,
        target_noise=0,
        next_logged=[1, 9],
        critic_bc_weight=pull,
    )
    assert_close(critic.params[0], 1.075 - pull * 0.01875)
    assert_close(critic.params[1], 1.625 - pull * 0.01875)
    # Cloning has the slope 0.5 and the loss 0.25. Relative to its size, Q is 1 with the slope 1.
    assert_close((actor.params, metrics["actor_loss"]), (-0.1 * (0.5 - 2), 0.25 - 2))


def test_implicit_q_steps_each_network_from_the_others_as_they_were():
    # The lower target is 1.5 in both rows, and V is 1 and 2: advantages of 0.5 and -0.5.
    actor, critic, value, metrics = implicit_q_update(
        *(learner(0), learner([1, 2], [1, 3]), learner(1), BATCH),
        log_prob=log_prob,
        q=q,
        v=lambda params, obs: params * obs,
        optimizer=SGD,
        gamma=0.5,
        expectile=0.9,
        beta=2 * np.log(2),
    )
    assert_close((value.params, metrics["value_loss"]), (1 + 0.1 * (0.45 - 0.1), 0.125))
    assert_close(actor.params, 0.1 * (2 * 0.5 - 0.5 * 1) / 2)
    assert_close(critic.params, np.array([1.15, 1.7]))  # Both targets are 2.


def test_cql_lowers_the_soft_maximum_and_raises_the_logged_action():
    # A table of 0 and log 3 gives the soft maximum log 4, whose slopes are 1/4 and 3/4.
    batch = jrl.Transition([0.0], [0], [1.0], [0.0], [True])
    every = jnp.array([[0], [1]]), np.full((2, 1), -np.log(2))
    moved, metrics = cql_update(
        *(learner([0, np.log(3)]), batch, [0], *every),
        q=lambda table, obs, action: table[action],
        optimizer=SGD,
        gamma=0.9,
        conservative_weight=2,
    )
    assert_close(metrics["conservative_gap"], np.log(4))
    assert_close(moved.params, np.array([0.2 + 0.15, np.log(3) - 0.15]))


def test_a_forbidden_action_adds_nothing_to_the_gap_and_weights_are_bounded():
    tried, density = jnp.float32([[[0]], [[50]]]), jnp.float32([[-np.log(2)], [np.inf]])
    assert_close(losses.conservative_gap(jnp.zeros((1, 1)), tried, density), np.zeros((1, 1)))
    assert_close(losses.advantage_weights(jnp.float32([0, 1e9]), 3), np.array([1, 100]), 1e-4)


@given(st.floats(1e-3, 1e3))
def test_td3bcs_loss_does_not_depend_on_the_scale_of_values(scale):
    values, action = jnp.float32([1, -3]), jnp.float32([[0.5], [0]])
    loss = losses.anchored_loss(scale * values, action, jnp.zeros((2, 1)), 2.0)
    assert_close(loss, np.array([0.25 - 1, 3]))
