import itertools
import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jrl import networks
from jrl.networks import (
    ActorCriticEncoderConfig,
    CNNEncoderConfig,
    CNNTransposeHeadConfig,
    FullyConnectedNetwork,
    MLPEncoderConfig,
    ModelConfig,
    MultiStreamEncoderConfig,
    RecurrentEncoderConfig,
    build_encoder,
)
from jrl.networks.encoders import init_params
from jrl.spaces import Box, Discrete, zeros
from jrl.tree import by_path
from tests.helpers import TINY, assert_close

size, flag = st.integers(1, 4), st.booleans()
pair, even = size | st.lists(size, min_size=2, max_size=2), size.map(lambda n: 2 * n)
vector = st.lists(size, min_size=1, max_size=1)
mlps = st.sampled_from(["MLPEncoder", "MLPHead", "FreeLogStdMLPHead"]).flatmap(
    lambda name: st.builds(
        getattr(networks, f"{name}Config"),
        input_dims=vector,
        hidden_layer_dims=st.lists(even, min_size=1, max_size=2),
        hidden_layer_use_layernorm=flag,
        hidden_layer_activation=st.sampled_from(["ReLU", None, "tanh"]),
        output_layer_dim=st.none() | even,
        clip_log_std=flag,
    )
)
cnns = st.builds(
    CNNEncoderConfig,
    input_dims=st.tuples(st.integers(4, 11), st.integers(4, 11), size),
    cnn_filter_specifiers=st.tuples(
        st.tuples(size, pair, pair, st.sampled_from(["valid", "Same"])), st.tuples(size, pair, pair)
    ),
    flatten_at_end=flag,
)
transposed = st.builds(
    CNNTransposeHeadConfig,
    input_dims=vector,
    initial_image_dims=st.tuples(size, size, size),
    cnn_transpose_filter_specifiers=st.lists(st.tuples(size, pair, pair), min_size=1, max_size=2),
)
streams = st.builds(
    MultiStreamEncoderConfig,
    base_encoder_configs=st.dictionaries(st.sampled_from("abc"), mlps | cnns, min_size=1),
    hidden_layer_dims=st.lists(size, max_size=2),
    output_layer_dim=st.none() | size,
)
recurrents = st.builds(
    RecurrentEncoderConfig,
    recurrent_layer_type=st.sampled_from(["LSTM", "gru"]),
    hidden_dim=size,
    num_layers=st.integers(1, 2),
    batch_major=flag,
    use_bias=flag,
    tokenizer_config=mlps | cnns | streams,
)
pairs = st.builds(ActorCriticEncoderConfig, base_encoder_config=mlps | recurrents, shared=flag)
configs = mlps | cnns | transposed | streams | recurrents | pairs


def example(config, leading):
    if isinstance(config, MultiStreamEncoderConfig):
        return {key: example(each, leading) for key, each in config.base_encoder_configs.items()}
    inner = getattr(config, "tokenizer_config", getattr(config, "base_encoder_config", None))
    if inner is not None:
        return example(inner, leading)
    return jax.ShapeDtypeStruct((*leading, *config.input_dims), jnp.float32)


@settings(max_examples=60)
@given(configs, st.lists(size, max_size=3))
def test_output_dims_is_the_real_shape_under_any_leading_axes(config, leading):
    leading = leading + [2] * config.recurrent
    x = example(config, leading)
    result, _ = jax.eval_shape(config.build().init_with_output, jax.random.key(0), x)
    outputs = jax.tree.leaves(result[0] if config.recurrent else result)
    assert {output.shape for output in outputs} == {(*leading, *config.output_dims)}


@given(configs)
def test_a_config_survives_json(config):
    again = ModelConfig.from_dict(json.loads(json.dumps(config.to_dict())))
    assert again == config
    assert hash(again) == hash(config)


@settings(max_examples=8)
@given(pair, pair, st.sampled_from(["same", "valid"]))
def test_patches_times_a_matrix_is_flaxs_convolution(kernel, stride, padding):
    config = CNNEncoderConfig(
        cnn_filter_specifiers=[[3, kernel, stride, padding]],
        cnn_activation=None,
        cnn_bias_initializer="ones",
        flatten_at_end=False,
    )
    x = np.random.default_rng(0).normal(size=(2, 7, 4, 2)).astype(np.float32)
    ours, params = jax.jit(config.build().init_with_output)(jax.random.key(0), x)
    theirs = nn.Conv(*config.cnn_filter_specifiers[0][:3], padding.upper())
    assert_close(ours, jax.jit(theirs.apply)({"params": params["params"]["conv_0"]}, x))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_second_episode_equals_a_run_from_a_fresh_carry(kind, key):
    config = RecurrentEncoderConfig(recurrent_layer_type=kind, hidden_dim=3, num_layers=2)
    module, x = config.build(), jax.random.normal(key, (2, 6, 2))
    params, starts = module.init(key, x), np.arange(6)[None].repeat(2, axis=0) == 4
    outputs, carry = module.apply(params, x, None, starts)
    assert_close((outputs[:, 4:], carry), module.apply(params, x[:, 4:]))
    assert np.abs(module.apply(params, x)[0][:, 4:] - outputs[:, 4:]).max() > 0.01
    time_major = config.replace(batch_major=False).build()
    assert_close(
        time_major.apply(params, x.swapaxes(0, 1), None, starts.T)[0], outputs.swapaxes(0, 1)
    )


@pytest.mark.parametrize(
    ("outputs", "no_final", "share", "free"),
    list(itertools.product([None, 6], *[[False, True]] * 3)),
)
def test_every_combination_of_the_fully_connected_network(key, outputs, no_final, share, free):
    network = FullyConnectedNetwork(outputs, [5, 4], "ReLU", no_final, share, free)
    (policy, value), params = jax.eval_shape(network.init_with_output, key, jnp.ones((3, 2, 4)))
    assert (policy.shape, value.shape) == ((3, outputs or 4), (3,))
    width = 3 if free else 6
    widths = [8, 5, 4] if not outputs else [8, 5, width] if no_final else [8, 5, 4, width]
    critic = [widths[-2 if outputs and not no_final else -1], 1] if share else [8, 5, 4, 1]
    count = sum((a + 1) * b for stack in (widths, critic) for a, b in itertools.pairwise(stack))
    assert sum(x.size for x in jax.tree.leaves(params)) == count + 3 * bool(free and outputs)


IMAGE = Box(0, 255, (84, 84, 4), np.uint8)


@pytest.mark.parametrize(
    ("encoder", "spaces", "path", "shape"),
    [
        (None, Box(0, 1, (10, 5)), "hidden_0/kernel", (50, 64)),
        (None, Discrete(7), "hidden_0/kernel", (7, 64)),
        (None, Box(0, 1, (10, 10, 4)), "conv_1/kernel", (8, 8, 16, 128)),
        (None, IMAGE, "conv_3/kernel", (11, 11, 64, 256)),
        (None, {"eye": IMAGE, "room": Discrete(3)}, "stream_room/hidden_0/kernel", (3, 64)),
        (RecurrentEncoderConfig(), IMAGE, "layer_0/input_kernel", (256, 4 * 64)),
        (
            RecurrentEncoderConfig(tokenizer_config=nn.Dense(3)),
            Box(0, 1, (2,)),
            "tokenizer/kernel",
            (2, 3),
        ),
    ],
)
def test_the_encoder_is_sized_to_the_observations(key, encoder, spaces, path, shape):
    params = jax.eval_shape(lambda: init_params(build_encoder(encoder, spaces), key, spaces))
    assert by_path(params)[f"params/{path}"].shape == shape


def test_uint8_is_scaled_inside_the_network(key):
    small, floats = Box(0, 255, (3, 3, 1), np.uint8), Box(0, 1, (3, 3, 1))
    wanted, params = build_encoder(None, floats).init_with_output(key, zeros(floats, 1) + 0.2)
    assert_close(build_encoder(None, small).apply(params, zeros(small, 1) + 51), wanted)


@pytest.mark.parametrize(
    ("config", "x", "message"),
    [
        (TINY.replace(input_dims=[3]), np.ones((2, 4)), r"\(3,\).*\(2, 4\)"),
        (
            CNNEncoderConfig(cnn_filter_specifiers=[[1, 5, 1, "valid"]]),
            np.ones((4, 4, 1)),
            "nothing",
        ),
        (MultiStreamEncoderConfig(base_encoder_configs={"a": TINY}), {"b": np.ones(1)}, "'a'.*'b'"),
        (RecurrentEncoderConfig(), np.ones(3), "time axis"),
    ],
)
def test_a_wrong_input_is_refused(key, config, x, message):
    with pytest.raises(ValueError, match=message):
        config.build().init(key, x)


@pytest.mark.parametrize(
    ("cls", "fields"),
    [
        (MLPEncoderConfig, {"log_std_clip_param": None}),
        (CNNEncoderConfig, {"cnn_filter_specifiers": [[4, 3, 1, "full"]]}),
        (CNNEncoderConfig, {"cnn_filter_specifiers": [4, 3, 1]}),
        (CNNEncoderConfig, {"cnn_kernel_initializer": "hee_normal"}),
        (CNNTransposeHeadConfig, {"cnn_transpose_filter_specifiers": [[4, 3, 1, "same"]]}),
        (RecurrentEncoderConfig, {"tokenizer_config": RecurrentEncoderConfig()}),
    ],
)
def test_a_bad_field_is_named(cls, fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        cls(**fields)
