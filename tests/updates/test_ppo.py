import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.stats import norm

from jrl.spaces import Box
from jrl.updates import Learner, PPOBatch, ppo_update

SGD = optax.sgd(1.0)


def update(batch, outputs=(0.0, 0.0), **options):
    def apply(params, obs):
        rows = len(batch.advantage)
        return jnp.tile(params["policy"], (rows, 1)), jnp.full(rows, params["value"])

    learner = Learner.create({"policy": jnp.array(outputs), "value": 1.0}, SGD, target=False)
    options = {"normalize_advantage": False} | options
    return ppo_update(learner, batch, apply=apply, optimizer=SGD, **options)


@pytest.mark.parametrize(
    ("old", "advantage", "loss", "step"),
    [(0.5, 2, -2, 1), (0.25, 2, -2.4, 0), (0.25, -2, 4, -2), (1.0, -2, 1.6, 0)],
)
def test_the_clip_stops_only_steps_that_go_further_away(old, advantage, loss, step):
    learner, metrics = update(PPOBatch([[0.0]], [0], [np.log(old)], [advantage], [4.0]))
    assert metrics["loss"] == pytest.approx(loss + 0.5 * 9)
    np.testing.assert_allclose(learner.params["policy"], [step, -step], atol=1e-6)
    assert learner.params["value"] == 4


def test_a_gaussian_has_scipys_density_and_entropy_with_column_vectors_as_input():
    column = np.ones((2, 1))
    batch = PPOBatch(column, [0.3, 0.3], norm.logpdf(0.3, 1, 2) * column, column, column)
    _, metrics = update(batch, outputs=(1.0, np.log(2)), space=Box(-1, 1, (1,)), ent_coef=0.1)
    assert metrics["loss"] == pytest.approx(-1 - 0.1 * norm.entropy(1, 2), rel=1e-5)


def test_a_masked_action_has_no_probability_and_no_gradient():
    obs = {"observation": [[0.0]], "action_mask": [[0, 1, 1]]}
    learner, metrics = update(
        PPOBatch(obs, [1], [np.log(0.5)], [1.0], [1.0]), (9.0, 0.0, 0.0), ent_coef=1.0
    )
    assert metrics["entropy"] == pytest.approx(np.log(2))
    np.testing.assert_allclose(learner.params["policy"], [9, 0.5, -0.5], atol=1e-6)


@pytest.mark.parametrize(
    ("gap", "targets", "divisor"),
    [(3, [9, 9], 3), (0.01, [0, 9], 0.1), (0.01, [9, 9], 0.3), (0.01, [0.01, 0.01], 0.01)],
)
def test_advantages_are_standardised_unless_they_are_tiny_beside_the_targets(gap, targets, divisor):
    batch = PPOBatch([[0.0]] * 2, [0, 1], [np.log(0.5)] * 2, [1 + gap, 1 - gap], targets)
    learner, _ = update(batch, normalize_advantage=True)
    step = gap / divisor / 2
    np.testing.assert_allclose(learner.params["policy"], [step, -step], rtol=1e-4)
