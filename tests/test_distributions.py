import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from jrl import distributions
from jrl.spaces import Box


def test_gumbel_softmax_samples_at_the_rates_and_has_a_gradient(key):
    def rates(logits):
        return distributions.gumbel_softmax(key, jnp.tile(logits, (20_000, 1))).mean(axis=0)

    logits = jnp.log(jnp.array([0.2, 0.8]))
    np.testing.assert_allclose(rates(logits), [0.2, 0.8], atol=0.01)
    assert jax.grad(lambda x: rates(x)[0])(logits)[0] > 0.05


@pytest.mark.parametrize(("mask", "allowed"), [([0, 1, 1], {1, 2}), ([0, 0, 0], {0, 1, 2})])
def test_masks_hold_and_never_give_nan(key, mask, allowed):
    logits, mask = jnp.tile(jnp.array([2.0, 0.0, 0.0]), (500, 1)), jnp.array([mask])

    def loss(logits):
        sample = distributions.gumbel_softmax(key, logits, mask)
        return sample[:, 1].sum() + distributions.categorical_entropy(logits, mask).sum()

    assert set(distributions.gumbel_softmax(key, logits, mask).argmax(axis=1).tolist()) == allowed
    assert set(distributions.sample_categorical(key, logits, mask).tolist()) == allowed
    assert np.isfinite(jax.grad(loss)(logits)).all()


def test_entropy_counts_allowed_actions_only():
    entropy = distributions.categorical_entropy(jnp.array([9.0, 1.0, 1.0]), jnp.array([0, 1, 1]))
    assert entropy == pytest.approx(np.log(2))


def test_the_squashed_density_agrees_with_scipy(key):
    mean, std = jnp.array([0.3, -0.5]), jnp.array([0.5, 1.0])
    action, log_prob = distributions.squashed_gaussian(key, mean, jnp.log(std))
    density = scipy.stats.norm.pdf(np.arctanh(action), mean, std) / (1 - action**2)
    assert log_prob == pytest.approx(np.log(density).sum(), abs=1e-4)
    assert np.isfinite(distributions.squashed_gaussian(key, mean + 50, mean)[1])


@given(st.floats(-1e3, 1e3), st.floats(1, 1e3), st.floats(-1, 1))
def test_scaling_to_a_box_and_back(low, span, unit):
    box = Box(np.float32([low, 7]), np.float32([low + span, 7]), (2,))
    action = distributions.from_unit(jnp.array([unit, unit]), box)
    np.testing.assert_allclose(action, [low + span * (unit + 1) / 2, 7], atol=1e-3)
    np.testing.assert_allclose(distributions.to_unit(action, box), [unit, 0], atol=1e-3)
