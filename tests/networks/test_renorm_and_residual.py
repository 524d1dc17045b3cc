import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jrl.networks import (
    MLPEncoderConfig,
    ModelConfig,
    ResidualEncoderConfig,
    for_acting,
    for_learning,
)
from jrl.networks.renorm import BatchRenorm
from tests.helpers import assert_close

# Each deviation is whole once epsilon is added: the batch's is 2, and its mean is 3.
HALF = np.sqrt(4 - 1e-3)
X = jnp.array([[3 - HALF], [3 + HALF]], jnp.float32)


def variables(mean, deviation, steps):
    stats = {"mean": jnp.array([mean]), "var": jnp.array([deviation**2 - 1e-3]), "steps": steps}
    return {"params": {"scale": jnp.array([2.0]), "bias": jnp.array([1.0])}, "batch_stats": stats}


@pytest.mark.parametrize(
    ("mean", "deviation", "steps", "stretch", "shift"),
    [
        (1.0, 4.0, 9, 1, 0),
        (1.0, 4.0, 10, 0.5, 0.5),
        (0.0, 0.5, 10, 3, 5),
        (99.0, 8.0, 10, 1 / 3, -5),
    ],
    ids=["warming", "corrected", "clipped above", "clipped below"],
)
def test_renorm_corrects_the_batchs_own_moments(key, mean, deviation, steps, stretch, shift):
    y, state = for_learning(BatchRenorm(10), key)(variables(mean, deviation, steps), X)
    assert_close(y, 2 * (stretch * (X - 3) / 2 + shift) + 1, atol=1e-4)
    var = 0.99 * (deviation**2 - 1e-3) + 0.01 * HALF**2
    assert_close(state["batch_stats"], {"mean": 0.99 * mean + 0.03, "var": var, "steps": 10})


def test_renorm_acts_by_its_running_moments():
    assert_close(for_acting(BatchRenorm(0))(variables(1.0, 4.0, 0), X), 2 * (X - 1) / 4 + 1)


def test_renorm_has_the_gradient_of_flaxs_batch_norm_times_its_stretch(key):
    x, weights = jax.random.normal(key, (2, 5, 1))
    ours, flaxs = variables(0.5, 1.5, 0), nn.BatchNorm(use_running_average=False, epsilon=1e-3)
    theirs = flaxs.init(key, x) | {"params": ours["params"]}

    def slope(module, held):
        return jax.grad(lambda x: (for_learning(module, key)(held, x)[0] * weights).sum())(x)

    stretch = np.sqrt(x.var() + 1e-3) / 1.5
    assert_close(slope(BatchRenorm(0), ours), stretch * slope(flaxs, theirs), atol=1e-4)


def test_a_residual_network_equals_its_formula_in_numpy(key):
    config, x = (
        ResidualEncoderConfig(hidden_dim=4, num_blocks=2),
        np.linspace(-1, 2, 6).reshape(2, 3),
    )
    params = jax.tree.map(lambda x: np.asarray(x) + 0.1, config.build().init(key, x)["params"])

    def dense(name, x):
        return x @ params[name]["kernel"] + params[name]["bias"]

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * params[name]["scale"] + params[name]["bias"]

    y = dense("embedding", x)
    for block in "block_0", "block_1":
        y = y + dense(f"{block}_down", dense(f"{block}_up", norm(f"{block}_norm", y)).clip(0))
    assert params["block_1_up"]["kernel"].shape == (4, 16)
    assert_close(config.build().apply({"params": params}, x), norm("norm", y), atol=1e-4)
    assert ModelConfig.from_dict(config.to_dict()) == config


def test_dropout_zeroes_its_share_and_keeps_the_mean(key):
    mlp = MLPEncoderConfig(hidden_layer_dims=[1], hidden_layer_weights_initializer="ones").build()
    x = jnp.ones((4000, 1))
    y = mlp.apply(mlp.init(key, x), x, dropout=0.2, rngs={"dropout": key})
    np.testing.assert_allclose(np.unique(y), [0, 1.25])
    assert (y == 0).mean() == pytest.approx(0.2, abs=0.02)
