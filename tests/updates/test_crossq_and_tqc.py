"""Critics of one or two params, so that each number can be worked out by hand."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl.updates import Learner, critic_update, crossq_update, tqc_update
from tests.helpers import assert_close

SGD = optax.sgd(0.1)
TWO = jrl.Transition([1.0, 2.0], [0.0, 1.0], [1.0, 2.0], [3.0, 4.0], [False, True])
ONE = jrl.Transition([0.0], [0.0], [1.0], [0.0], [False])


def linear(scale, obs, action):
    return scale * (obs + action) if scale.ndim == 0 else (obs + action)[:, None] * scale[None]


def cross(scale=1.0, **options):
    learner = Learner.create(jnp.array(scale), SGD, target=False)
    return crossq_update(learner, TWO, [1.0, 0], apply=linear, optimizer=SGD, gamma=0.5, **options)


def test_crossq_bootstraps_from_its_own_params_and_sends_no_gradient_there():
    learner, metrics = cross()
    # Values are 1 and 3, and targets 1 + 0.5 * 4 and 2.
    assert metrics["loss"] == (2**2 + 1**2) / 2
    np.testing.assert_array_equal(metrics["td_error"], [2, 1])
    assert learner.params == pytest.approx(1 - 0.1 * (-2 * 1 + 1 * 3))
    assert learner.target_params is None


def test_crossq_normalises_current_and_next_pairs_as_one_batch():
    def centred(params, obs, action):
        mean = (obs + action).mean()
        return params["scale"] * (obs + action - mean), {"stats": mean}

    learner = Learner.create({"scale": 1.0, "stats": 0.0}, SGD, False, collections="stats")
    options = {"apply": None, "train_apply": centred, "optimizer": SGD, "gamma": 0.5}
    learner, metrics = crossq_update(learner, TWO, [1.0, 0], **options)
    # The inputs 1, 3, 4, 4 have the mean 3. Values are -2 and 0, and targets 1 + 0.5 * 1 and 2.
    assert learner.params["stats"] == 3
    assert metrics["loss"] == (3.5**2 + 2**2) / 2


def test_crossqs_twins_share_the_lower_target_with_its_bonus():
    _, metrics = cross([1.0, 0.5], twin=True, next_bonus=[2.0, 9.0])
    target = 1 + 0.5 * (2 + 2)
    assert metrics["loss"] == ((target - 1) ** 2 + (target - 0.5) ** 2 + 1**2 + 0.5**2) / 2


@given(st.floats(-4, 4, width=32, allow_subnormal=False))
def test_without_batch_statistics_crossq_is_the_usual_step_with_a_fresh_target(scale):
    learner = Learner.create(jnp.array(scale), SGD)
    usual = critic_update(learner, TWO, [1.0, 0], apply=linear, optimizer=SGD, gamma=0.5)
    assert_close((cross(scale)[0].params, cross(scale)[1]), (usual[0].params, usual[1]))


def table(quantiles, obs, action):
    return jnp.broadcast_to(quantiles, (len(obs), *quantiles.shape))


def truncated(online, target, batch=ONE, **options):
    learner = Learner.create(jnp.array(online), SGD).replace(target_params=jnp.array(target))
    options = {"apply": table, "optimizer": SGD, "gamma": 0.5, "drop": 1} | options
    return tqc_update(learner, batch, batch.action, **options)


def test_tqc_drops_the_top_of_the_pool_and_not_of_each_critic():
    # The pool keeps 0 and 4, both from the first critic. The targets are 1 and 3.
    learner, metrics = truncated([[1.0, 1.0], [0.0, 4.0]], [[4.0, 0.0], [6.0, 8.0]])
    # The levels are 1/4 and 3/4, and Huber's loss of 1, 2 and 3 is 0.5, 1.5 and 2.5.
    sums = [0.25 * 1.5, 0.75 * 1.5, 0.25 * (0.5 + 2.5), 0.25 * (2.5 + 0.5)]
    assert metrics["loss"] == metrics["td_error"][0] == sum(sums) / 8
    assert metrics["q"] == 1.5
    slopes = np.array([[0.25, 0.75], [0.25 * 2, -0.25 * 2]]) / 8
    np.testing.assert_allclose(learner.params, np.array([[1, 1], [0, 4]]) + 0.1 * slopes)


@pytest.mark.parametrize(("ended", "wanted"), [(False, [2, 4, 5]), (True, [1, 1, 1])])
def test_tqcs_targets_have_the_bonus_and_stop_at_a_termination(ended, wanted):
    batch = ONE.replace(terminated=[ended])
    _, metrics = truncated([[0.0] * 4], [[6.0, 8.0, 0.0, 4.0]], batch, next_bonus=[2.0])
    # Each target is 1 or more above each quantile, and the levels' mean is a half.
    assert metrics["loss"] == pytest.approx((np.mean(wanted) - 0.5) / 2)


def test_tqc_refuses_to_drop_everything_and_a_critic_with_no_quantiles():
    with pytest.raises(ValueError, match="drop"):
        truncated([[0.0, 1.0]], [[0.0, 1.0]], drop=2)
    with pytest.raises(ValueError, match=r"\[1, critics, quantiles\], not \(1, 2\)"):
        truncated([0.0, 1.0], [0.0, 1.0])
