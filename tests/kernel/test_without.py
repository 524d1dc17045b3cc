"""The forms that XLA gets where the kernel is absent, against the plain ones."""

import re
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.kernel import patches
from jrl.kernel.products import product
from jrl.networks.linear import Linear
from tests.helpers import assert_close, small_dqn


@pytest.fixture(autouse=True)
def no_kernel(monkeypatch):
    monkeypatch.setenv("JRL_KERNEL", "off")


def normal(*shapes):
    generator = np.random.default_rng(0)
    return [generator.normal(size=shape).astype(np.float32) for shape in shapes]


def derivatives(function, x, kernel):
    """Return the value with its first and second derivatives, in both modes."""

    def loss(x, kernel):
        return jnp.sin(function(x, kernel)).mean()

    gradient = jax.grad(loss, (0, 1))
    both = x, kernel
    return jax.jvp(function, both, both), jax.jvp(gradient, both, both)


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 20), (20, 2), (20, 9), (1, 1)])
def test_a_narrow_product_has_the_plain_ones_derivatives_under_vmap(inputs, outputs):
    arguments = normal((2, 3, 5, inputs), (2, inputs, outputs))
    ours, plain = (jax.jit(jax.vmap(partial(derivatives, f))) for f in (product, jnp.matmul))
    assert_close(ours(*arguments), plain(*arguments))


@pytest.mark.parametrize(
    ("patch", "stride", "padding"), [((3, 2), (2, 1), "valid"), ((2, 4), (1, 3), "same")]
)
@pytest.mark.parametrize(
    ("ours", "limit"),
    [(patches.by_patches, 2**19), (patches.by_patches, 2_000), (patches.by_slices, None)],
)
def test_patches_convolve_as_the_backend_does_whole_or_in_pieces(
    patch, stride, padding, ours, limit, monkeypatch
):
    monkeypatch.setattr(patches, "_PATCH_VALUES", limit)
    arguments = normal((6, 7, 9, 3), (*patch, 3, 4))
    ways = (partial(way, stride, padding) for way in (ours, patches.native))
    assert_close(*(jax.jit(partial(derivatives, way))(*arguments) for way in ways), 1e-4)


def lowered(function, *arguments, platform="cuda"):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize(("batch", "by_cudnn"), [(2, False), (20_000, True)])
def test_the_backend_and_the_size_choose_how_to_convolve(key, batch, by_cudnn):
    network = jrl.networks.CNNEncoderConfig(cnn_filter_specifiers=[[4, 3, 1]]).build()
    x = jax.ShapeDtypeStruct((batch, 6, 6, 3), jnp.float32)
    texts = (lowered(network.init_with_output, key, x, platform=p) for p in ("cuda", "tpu", "cpu"))
    assert ["stablehlo.convolution" in text for text in texts] == [by_cudnn, True, False]


def test_an_accelerator_joins_narrow_parts_into_one_product(key):
    layer, parts = Linear(20), normal((3, 5), (3, 6))
    params = jax.eval_shape(layer.init, key, *parts)
    texts = (lowered(layer.apply, params, *parts, platform=p) for p in ("cuda", "cpu"))
    assert [text.count("stablehlo.dot_general") for text in texts] == [1, 2]


class OwnOutput(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(7, name="output")(nn.Dense(19)(x))


@pytest.mark.parametrize(("noisy", "kernel"), [(False, "off"), (True, "off"), (False, "auto")])
def test_only_heads_ask_for_full_precision_in_their_values_and_gradients(
    noisy, kernel, key, monkeypatch
):
    monkeypatch.setenv("JRL_KERNEL", kernel)
    algo, spec = small_dqn(encoder=OwnOutput(), noisy=noisy), jrl.make("Acrobot-v1").spec
    # A size of its own, since `update` keeps what it has traced.
    rows = 5 if kernel == "off" else 4
    obs, flags = np.zeros((rows, 6), np.float32), np.zeros(rows, bool)
    batch = jrl.Transition(obs, np.zeros(rows, int), obs[:, 0], obs, flags)
    with jax.default_matmul_precision(None):
        text = lowered(algo.update, key, algo.init(key, spec, 100), batch)
    products = re.findall(r"stablehlo.dot_general.*", text)
    assert {("7" in re.split(" : ", x)[1], "HIGHEST" in x) for x in products} == {
        (True, True),
        (False, False),
    }
