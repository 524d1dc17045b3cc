import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl import distributions
from jrl.spaces import Box, MultiDiscrete
from tests.helpers import assert_close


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


MIXED = {"b": Box(0.0, 4.0, (1,)), "a": MultiDiscrete((2, 3), (2,), start=(0, 5))}
# Chances of (1/4, 3/4) and (1/6, 2/6, 3/6), then a mean of 0.5 and a deviation of 2.
OUTPUTS = jnp.array([[*np.log([1, 3, 1, 2, 3]), 0.5, np.log(2)]], jnp.float32)


def test_a_product_agrees_with_scipy():
    policy = distributions.distribution(MIXED, OUTPUTS)
    sample = {"a": jnp.array([[0, 6]]), "b": jnp.array([[1.5]])}
    assert distributions.output_size(MIXED) == 7
    assert_close(policy.log_prob(sample), np.log(1 / 4 * 2 / 6 * scipy.stats.norm(0.5, 2).pdf(1.5)))
    entropy = (
        scipy.stats.entropy([1, 3])
        + scipy.stats.entropy([1, 2, 3])
        + scipy.stats.norm(0.5, 2).entropy()
    )
    assert_close(policy.entropy(), entropy)
    assert_close(policy.to_action(policy.mode()), {"a": np.array([[1, 7]]), "b": np.array([[3]])})
    assert_close(policy.to_sample(policy.to_action(policy.mode())), policy.mode())


FLAGS = np.array([[0, 0, 1, 1, 0]])


@pytest.mark.parametrize("mask", [FLAGS, {"a": FLAGS}, {"a": (FLAGS[:, :2], FLAGS[:, 2:])}])
def test_each_entry_is_drawn_at_its_masked_rates_and_an_empty_mask_forbids_nothing(mask, key):
    outputs, mask = jax.tree.map(lambda x: x.repeat(8000, axis=0), (OUTPUTS, mask))
    sample = distributions.distribution(MIXED, outputs, mask).sample(key)
    assert set(np.unique(sample["a"][:, 1])) == {5, 6}
    assert_close(sample["a"].mean(axis=0), np.array([3 / 4, 5 + 2 / 3]), atol=0.02)
    assert_close((sample["b"].mean(), sample["b"].std()), (0.5, 2), atol=0.08)


def test_each_integer_of_a_box_gets_an_equal_share_of_the_unit_range():
    box, unit = Box(-1.0, 2.0, (), np.dtype(np.int32)), jnp.linspace(-0.9975, 0.9975, 400)
    action = distributions.from_unit(unit, box)
    assert action.dtype == np.int32
    assert list(np.bincount(action + 1)) == [100] * 4
    assert_close(distributions.to_unit(jnp.arange(-1, 3), box), np.array([-3, -1, 1, 3]) / 4)


def test_gymnasiums_spaces_serve_for_distributions_and_encoders(key):
    box = gymnasium.spaces.Box(-2, 2, (1,))
    policy = jrl.distributions.distribution(box, jnp.array([[0.5, 0.0]]))
    assert policy.to_action(policy.mode()).tolist() == [[1.0]]
    encoder = jrl.networks.build_encoder(None, gymnasium.spaces.Discrete(3))
    params = encoder.init(key, jnp.array([2]))["params"]
    assert params["hidden_0"]["kernel"].shape == (3, 64)
