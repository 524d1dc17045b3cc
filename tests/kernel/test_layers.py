"""The kernel's values and gradients against plain JAX, for each instruction set of this CPU."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jrl import kernel
from jrl.kernel.choice import SETS
from jrl.kernel.layers import convolve, dense, layer_norm

PLAIN = {
    "linear": lambda x: x,
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "tanh": jnp.tanh,
}
ACTIVATIONS = st.sampled_from(list(PLAIN))
SIZES = st.integers(1, 70) | st.sampled_from([1, 2, 3, 5, 129, 259])
QUICK = settings(max_examples=12)
pytestmark = pytest.mark.usefixtures("built_kernel")


def compare(ours, plain, shapes, monkeypatch):
    """Hold each instruction set to `plain`, on finite numbers and with odd ones among them."""
    generator = np.random.default_rng(len(str(shapes)))
    arguments = [generator.normal(size=shape).astype(np.float32) for shape in shapes]
    arguments[1] /= np.sqrt(arguments[1].size / shapes[1][-1], dtype=np.float32)
    dy = generator.normal(size=jax.eval_shape(plain, *arguments).shape).astype(np.float32)
    cases = [[*arguments, dy]]
    for odd in np.nan, np.inf, -np.inf:
        for place in range(4):
            cases.append([x.copy() for x in cases[0]])
            cases[-1][place].flat[generator.integers(cases[0][place].size)] = odd

    def results(function):
        @jax.jit
        def both(x, weights, bias, dy):
            y, pull = jax.vjp(function, x, weights, bias)
            return y, *pull(dy)

        return [np.asarray(x) for case in cases for x in both(*case)]

    expected = results(plain)
    for name in *SETS, "off":
        monkeypatch.setenv("JRL_KERNEL", name)
        if kernel.status().instructions or name == "off":
            yield from zip(results(ours), expected, strict=True)


def assert_same(pairs, finite_only):
    """JAX's versions differ on whether an infinite gradient through tanh becomes NaN."""
    for ours, plain in pairs:
        scale = max(1, np.abs(plain[np.isfinite(plain)]).max(initial=0))
        if finite_only:
            ours, plain = (np.where(np.isfinite(x), x, np.nan) for x in (ours, plain))
        np.testing.assert_allclose(ours, plain, atol=2e-5 * scale, rtol=0)


@QUICK
@given(SIZES, SIZES, SIZES, ACTIVATIONS)
@example(1, 1, 1, "relu")
@example(1, 300, 64, "tanh")
@example(7, 37, 2, "relu")
@example(411, 263, 83, "leaky_relu")
@example(13, 3, 9, "linear")
@example(9, 1001, 45, "relu")
@example(37, 1001, 131, "tanh")
@example(1301, 67, 59, "relu")
@example(523, 259, 3, "tanh")
@example(301, 259, 257, "relu")
def test_a_dense_layer(rows, inputs, outputs, activation):
    def plain(x, weights, bias):
        return PLAIN[activation](x @ weights + bias[None])

    def ours(x, weights, bias):
        return dense([x], weights, bias, activation)

    shapes = (rows, inputs), (inputs, outputs), (outputs,)
    with pytest.MonkeyPatch.context() as patch:
        assert_same(compare(ours, plain, shapes, patch), activation == "tanh")


@pytest.mark.parametrize(
    ("rows", "inputs", "activation"), [(1, 45, "tanh"), (259, 41, "relu"), (6000, 41, "linear")]
)
def test_a_dense_layer_of_several_parts(rows, inputs, activation, monkeypatch):
    def plain(x, weights, bias):
        return PLAIN[activation](x @ weights + bias[None])

    def ours(x, weights, bias):
        return dense(jnp.split(x, [35, 38], axis=1), weights, bias, activation)

    assert_same(
        compare(ours, plain, [(rows, inputs), (inputs, 19), (19,)], monkeypatch),
        activation == "tanh",
    )


@QUICK
@given(SIZES, SIZES.filter(lambda width: width > 2), ACTIVATIONS)
@example(1, 1, "linear")
@example(2061, 129, "tanh")
def test_a_layer_norm(rows, width, activation):
    def plain(x, scale, bias):
        params = {"params": {"scale": scale, "bias": bias}}
        return PLAIN[activation](nn.LayerNorm(0.1).apply(params, x))

    ours = partial(layer_norm, epsilon=0.1, activation=activation)
    with pytest.MonkeyPatch.context() as patch:
        # Where Flax's sum of several infinite terms is NaN or infinite depends on their order.
        assert_same(compare(ours, plain, [(rows, width), (width,), (width,)], patch), True)


def by_slices(images, weights, stride, padding):
    """A convolution as a sum over patches, in which each product is one that its formula has."""
    tall, wide, _, outputs = weights.shape
    pads = jax.lax.padtype_to_pads(images.shape[1:3], (tall, wide), stride, padding)
    images = jnp.pad(images, [(0, 0), *pads, (0, 0)])
    height, width = images.shape[1] - tall + 1, images.shape[2] - wide + 1
    corners = np.ndindex(tall, wide)
    patches = [images[:, i : i + height : stride[0], j : j + width : stride[1]] for i, j in corners]
    return jnp.concatenate(patches, axis=-1) @ weights.reshape(-1, outputs)


PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))


@settings(max_examples=4)
@given(
    st.tuples(st.integers(1, 5), st.integers(3, 11), st.integers(3, 11), st.integers(1, 7)),
    st.tuples(PAIRS, st.integers(1, 20), PAIRS, st.sampled_from(["same", "valid"])),
    ACTIVATIONS,
)
@example((23, 15, 15, 9), ((2, 3), 35, (1, 1), "same"), "relu")
@example((67, 15, 15, 9), ((3, 3), 19, (1, 1), "valid"), "linear")
@example((2, 2, 1, 3), ((4, 3), 2, (2, 3), "same"), "tanh")
def test_a_convolution(images, filter, activation):
    patch, outputs, stride, padding = filter

    def plain(x, weights, bias):
        y = by_slices(x, weights, stride, padding) + bias[None, None, None]
        return PLAIN[activation](y).reshape(len(x), -1)

    ours = partial(convolve, stride=stride, padding=padding, activation=activation)
    shapes = images, (*patch, images[-1], outputs), (outputs,)
    with pytest.MonkeyPatch.context() as monkeypatch:
        assert_same(compare(ours, plain, shapes, monkeypatch), activation == "tanh")


@pytest.mark.parametrize("instructions", SETS)
def test_tanh_is_within_a_few_roundings_and_reaches_one(instructions, monkeypatch):
    monkeypatch.setenv("JRL_KERNEL", instructions)
    if not kernel.status().instructions:
        pytest.skip(str(kernel.status()))
    x = np.concatenate([np.geomspace(1e-30, 20, 50_000), np.linspace(0, 20, 50_000)])
    x = np.float32([x, -x]).reshape(-1, 1)
    y = np.asarray(dense([x], np.ones((1, 1), np.float32), activation="tanh"))
    np.testing.assert_allclose(y, np.tanh(np.float64(x)), rtol=4e-7)
    assert np.abs(y).max() == 1
    assert (np.abs(y[np.abs(x) >= 9]) == 1).all()
