import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jrl.losses import greedy_value, regression_loss, td_target


def test_the_target_by_hand_and_without_gradient():
    reward, discount = jnp.array([1.0, 2.0]), jnp.array([0.5, 0.0])
    np.testing.assert_array_equal(td_target(reward, discount, jnp.array([4, jnp.nan])), [3, 2])
    assert not jax.grad(lambda v: td_target(reward, discount, v).sum())(jnp.ones(2)).any()


def test_a_column_never_broadcasts_to_a_square():
    with pytest.raises(AssertionError):
        td_target(jnp.ones((2, 1)), jnp.ones(2), jnp.ones(2))


def test_the_selector_chooses_and_q_values():
    q, selector = jnp.array([[1.0, 5.0, 3.0]]), jnp.array([[9.0, 0.0, 2.0]])
    assert greedy_value(q) == 5
    assert greedy_value(q, selector=selector) == 1
    assert greedy_value(q, jnp.array([[0, 1, 1]]), selector) == 3


def test_a_mask_that_allows_nothing_gives_a_finite_value():
    assert greedy_value(jnp.array([[1.0, 2.0]]), jnp.zeros((1, 2))) == 2


def test_huber_and_squared_losses_by_hand():
    error = jnp.array([0.5, -3.0])
    np.testing.assert_allclose(regression_loss(error, "Huber"), [0.125, 2.5])
    np.testing.assert_allclose(regression_loss(error, "mse"), [0.25, 9.0])
