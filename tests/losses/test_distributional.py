import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrl.losses import categorical_loss, categorical_target, quantile_loss

ATOMS, PROBS = jnp.array([-1.0, 0.0, 1.0]), jnp.array([[0.2, 0.3, 0.5]])


def target(reward, discount):
    return categorical_target(jnp.float32([reward]), jnp.float32([discount]), PROBS, ATOMS)[0]


@pytest.mark.parametrize(
    ("reward", "discount", "wanted"),
    [(0, 0, [0, 1, 0]), (0, 0.5, [0.1, 0.65, 0.25]), (1, 1, [0, 0.2, 0.8]), (-9, 1, [1, 0, 0])],
)
def test_mass_moves_to_the_neighbouring_atoms(reward, discount, wanted):
    np.testing.assert_allclose(target(reward, discount), wanted, atol=1e-6)


@given(st.floats(-0.5, 0.5), st.floats(0, 0.5))
def test_the_projection_keeps_mass_and_mean_inside_the_range(reward, discount):
    probs = target(reward, discount)
    assert probs.sum() == pytest.approx(1, abs=1e-5)
    assert probs @ ATOMS == pytest.approx(reward + discount * 0.3, abs=1e-5)


def test_the_categorical_loss_is_the_divergence_from_the_target():
    loss = categorical_loss(jnp.log(PROBS), jnp.array([[0.0, 0.5, 0.5]]))
    assert loss[0] == pytest.approx(0.5 * np.log(0.5 / 0.3), rel=1e-5)


def test_each_quantile_weighs_its_errors_by_its_level():
    loss = quantile_loss(jnp.array([[0.0, 1.0]]), jnp.array([[0.5, 3.0]]))
    assert loss[0] == pytest.approx((0.25 * 0.125 + 0.25 * 2.5 + 0.25 * 0.125 + 0.75 * 1.5) / 2)
