"""A network on the kernel under JAX's transformations, against the same one in plain JAX."""

import itertools
import subprocess
import sys
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.kernel.layers import convolve, dense, layer_norm
from jrl.kernel.library import LAYER
from jrl.networks import CNNEncoderConfig, MLPEncoderConfig, ResidualEncoderConfig
from tests.helpers import assert_close

pytestmark = pytest.mark.usefixtures("built_kernel")
SHAPES = {"filters": (2, 2, 2, 3), "weights": (40, 5), "bias": (5,), "scale": (5,)}


def ours(params, images, action):
    x = convolve(images, params["filters"], None, (1, 1), "valid", "tanh")
    x = dense([x, action], params["weights"], params["bias"], "tanh")
    return layer_norm(x, params["scale"], params["bias"], 1e-6, "leaky_relu")


def plain(params, images, action):
    x = nn.Conv(3, (2, 2), padding="VALID", use_bias=False).apply(
        {"params": {"kernel": params["filters"]}}, images
    )
    x = jnp.concatenate([jnp.tanh(x).reshape(len(x), -1), action], axis=1)
    x = jnp.tanh(x @ params["weights"] + params["bias"][None])
    norm = {"params": {"scale": params["scale"], "bias": params["bias"]}}
    return jax.nn.leaky_relu(nn.LayerNorm().apply(norm, x))


def arguments(params=(), images=(), action=()):
    """Return the three, each with the given leading axes."""
    generator = np.random.default_rng(0)

    def draw(*shape):
        return generator.normal(scale=0.3, size=shape).astype(np.float32)

    weights = {name: draw(*params, *shape) for name, shape in SHAPES.items()}
    return weights, draw(*images, 6, 4, 5, 2), draw(*action, 6, 4)


def gradient(function):
    return jax.grad(lambda *given: jnp.sin(function(*given)).mean(), (0, 1, 2))


def agree(transform, *given):
    assert_close(*(jax.jit(transform(f))(*given) for f in (ours, plain)), 1e-4)


@pytest.mark.parametrize("axes", [x for x in itertools.product([0, None], repeat=3) if 0 in x])
def test_a_gradient_inside_and_outside_of_vmap(axes):
    def both(f):
        inside, outside = jax.vmap(gradient(f), axes), gradient(jax.vmap(f, axes))
        return lambda *given: (inside(*given), outside(*given))

    agree(both, *arguments(*((3,) if axis == 0 else () for axis in axes)))


def test_seeds_of_ensembles_that_share_their_inputs():
    def nested(f):
        tries = jax.vmap(jax.vmap(f, (None, None, 0)), (0, None, None))
        return jax.vmap(gradient(tries), (0, 0, None))

    agree(nested, *arguments((2, 3), (2,), (4,)))


def tangent(f):
    return lambda *given: jax.jvp(f, given, given)[1]


def meta_gradient(f):
    """The gradient of the loss after two steps of descent, by the first params and the inputs."""

    def trained(params, *inputs):
        def step(params, _):
            return jax.tree.map(lambda p, g: p - g, params, gradient(f)(params, *inputs)[0]), None

        return f(jax.lax.scan(step, params, length=2)[0], *inputs)

    return gradient(trained)


def transposed_twice(f):
    def run(*given):
        y, pull = jax.vjp(f, *given)
        return jax.linear_transpose(pull, y)(given)

    return run


@pytest.mark.parametrize(
    "transform",
    [
        tangent,
        meta_gradient,
        transposed_twice,
        lambda f: gradient(tangent(f)),
        lambda f: gradient(jax.checkpoint(f)),
        lambda f: jax.jacrev(f, 2),
        lambda f: jax.hessian(lambda *given: f(*given).sum(), 2),
    ],
)
def test_derivatives_of_any_mode_and_order(transform):
    agree(transform, *arguments())


def test_without_jit():
    with jax.disable_jit():
        y = ours(*arguments())
    assert_close(y, jax.jit(plain)(*arguments()))


def test_a_seeds_bits_do_not_depend_on_the_others_nor_on_threads():
    generator = np.random.default_rng(0)
    x, w = (generator.normal(size=(3, n, 250)).astype(np.float32) for n in (300, 250))
    w[0] = np.nan

    def both(x, w):
        y, pull = jax.vjp(lambda x, w: dense([x], w, activation="relu"), x, w)
        return y, *pull(y)

    for together, alone in zip(jax.vmap(both)(x, w), both(x[1], w[1]), strict=True):
        np.testing.assert_array_equal(together[1], alone)
    np.testing.assert_array_equal(both(x[1, :1], w[1])[0], both(x[1], w[1])[0][:1])


def test_an_export_and_other_devices_get_plain_xla():
    traced = jax.jit(gradient(ours)).trace(*arguments())
    assert LAYER in traced.lower().as_text()
    for platform in "cuda", "tpu":
        assert LAYER not in traced.lower(lowering_platforms=(platform,)).as_text()
    exported = jax.export.export(jax.jit(ours), platforms=("cpu", "cuda"))(*arguments())
    assert LAYER not in exported.mlir_module()
    assert_close(exported.call(*arguments()), jax.jit(plain)(*arguments()))


@pytest.mark.parametrize(
    "config",
    [
        MLPEncoderConfig(hidden_layer_use_layernorm=True, hidden_layer_activation="gelu"),
        CNNEncoderConfig(cnn_filter_specifiers=[[4, 3, 1], [4, 6, 1, "valid"]]),
        ResidualEncoderConfig(),
    ],
)
def test_no_product_of_an_encoder_is_left_to_xla(config, key):
    network, x = config.build(), np.zeros((2, 6, 6, 3), np.float32)
    params = jax.eval_shape(network.init, key, x)
    text = jax.jit(jax.grad(lambda p: network.apply(p, x).sum())).lower(params).as_text()
    assert not {"stablehlo.dot_general", "stablehlo.convolution", "stablehlo.rsqrt"} & {
        *text.split()
    }


def test_a_users_own_jit_and_vmap_of_train_run_on_the_kernel(key):
    train = partial(jrl.train, jrl.DQN(), "CartPole-v1", steps=2_000)
    text = jax.jit(jax.vmap(lambda key: train(key=key))).lower(jax.random.split(key)).as_text()
    assert LAYER in text
    assert "dot_general" not in text


@pytest.mark.long
@pytest.mark.usefixtures("room_for_a_process")
def test_on_several_devices():
    script = """
import jax
jax.config.update("jax_num_cpu_devices", 2)
from tests.kernel.test_transformations import *

given = arguments((), (2,), (2,))
each = lambda f: jax.vmap(f, (None, 0, 0))
expected, specs = jax.jit(gradient(each(plain)))(*given), (jax.P(), jax.P("d"), jax.P("d"))
for kind in jax.sharding.AxisType.Explicit, jax.sharding.AxisType.Auto:
    mesh = jax.make_mesh((2,), ("d",), axis_types=(kind,))
    placed = [jax.device_put(x, jax.NamedSharding(mesh, s)) for x, s in zip(given, specs)]
    split = jax.jit(gradient(each(ours)))
    assert "all-gather" not in split.lower(*placed).compile().as_text()
    assert_close(split(*placed), expected, 1e-4)
manual = jax.jit(gradient(jax.shard_map(each(ours), mesh=mesh, in_specs=specs, out_specs=specs[1])))
assert LAYER in manual.lower(*placed).as_text()
assert_close(manual(*placed), expected, 1e-4)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
