"""Observations reach a network as what they are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.algorithms.parts.agent_ids import spaces_with_id
from jrl.networks import CNNEncoderConfig, build_encoder
from jrl.networks.features import as_floats
from jrl.spaces import Box, Discrete, Spec
from jrl.testing import Choice
from tests.helpers import assert_close, small, small_dqn, small_on_policy


@pytest.mark.parametrize(
    ("high", "shape", "dtype", "seen"),
    [
        (1, (2,), np.uint8, 1),
        (9, (84, 84, 3), np.uint8, 1),
        (np.inf, (4, 5, 26), np.uint8, 1),
        (np.inf, (15, 15, 6), np.uint8, 1),
        (np.array([1, 255]), (2,), np.uint8, 1),
        (255, (2,), np.int32, 1),
        (255, (128,), np.uint8, 1 / 255),
        (np.inf, (84, 84, 3), np.uint8, 1 / 255),
    ],
)
def test_only_pixels_are_scaled(high, shape, dtype, seen):
    space = Box(0, high, shape, np.dtype(dtype))
    assert_close(jax.jit(as_floats)(space, jnp.ones(shape, dtype)), seen, atol=1e-7)


@pytest.mark.parametrize(
    "algo",
    [
        small_dqn(),
        small(jrl.SAC),
        small_on_policy(normalize_observations=True),
        small_on_policy(encoder=jrl.networks.FullyConnectedNetwork(fcnet_hiddens=[4])),
    ],
    ids=["dqn", "sac", "normalised", "fully connected"],
)
def test_counts_in_uint8_teach_what_they_do_as_floats(algo, key):
    obs = np.array([[0, 9], [3, 1], [7, 7], [2, 0]])
    batch = jrl.Transition(obs, [0, 1, 1, 0], [1.0, 0.0, 2.0, 1.0], obs[::-1], [False] * 4)

    def losses(dtype):
        state = algo.init(key, Spec(Box(0, 9, (2,), np.dtype(dtype)), Discrete(2)), steps=100)
        state, first = algo.update(key, state, batch)
        return first["loss"], algo.update(key, state, batch)[1]["loss"]

    assert_close(losses(np.uint8), losses(np.float32))


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ((3, 48, 48), 3),
        ((1, 48, 64), 1),
        ((4, 10, 10), 4),
        ((12, 84, 84), 12),
        ((48, 48, 3), 3),
        ((6, 7, 2), 2),
        ((12, 60, 80), 12),
        ((3, 8, 10), 3),
        ((7, 7, 26), 26),
    ],
)
def test_a_pictures_channels_are_found(shape, channels, key):
    encoder = build_encoder(None, Box(0, 1, shape))
    params = jax.eval_shape(encoder.init, key, jnp.zeros((1, *shape)))
    assert params["params"]["conv_0"]["kernel"].shape[2] == channels


@pytest.mark.parametrize("shape", [(4, 6, 7), (7, 10, 10), (17, 9, 9), (12, 7, 6), (4, 9, 26)])
def test_a_doubtful_picture_is_refused_until_input_dims_settle_it(shape, key):
    space, config = Box(0, 1, shape), CNNEncoderConfig(cnn_filter_specifiers=[[2, 3, 2]])
    for encoder in None, config:
        with pytest.raises(ValueError, match=rf"{shape[0]} channels, first, or {shape[2]}, last"):
            build_encoder(encoder, space)
    for dims in shape, (*shape[1:], shape[0]):
        encoder = build_encoder(config.replace(input_dims=dims), space)
        params = jax.eval_shape(encoder.init, key, jnp.zeros((1, *shape)))
        assert params["params"]["conv_0"]["kernel"].shape[2] == dims[2]


@pytest.mark.parametrize(("is_first", "channels"), [(True, 4), (False, 7)])
def test_an_env_declares_where_its_channels_are(is_first, channels, key):
    class Board(Choice):
        channels_first = is_first

        def get_obs(self, state, params=None, key=None):
            return jnp.zeros((4, 6, 7))

        def observation_space(self, params):
            return Box(0, 1, (4, 6, 7))

    state = jax.eval_shape(lambda: jrl.DQN().init(key, jrl.make(Board()).spec, steps=10))
    (kernel,) = (
        x for k, x in jrl.tree.by_path(state.learner.params).items() if k.endswith("conv_0/kernel")
    )
    assert kernel.shape[2] == channels


@pytest.mark.parametrize(("shape", "channels"), [((3, 8, 10), 8), ((6, 7, 2), 7)])
def test_agents_ids_do_not_move_the_channels(shape, channels, key):
    space = spaces_with_id(Box(0, 1, shape), 5)
    params = jax.eval_shape(build_encoder(None, space).init, key, jnp.zeros((1, *space.shape)))
    assert params["params"]["conv_0"]["kernel"].shape[2] == channels


def test_channels_first_give_the_features_of_channels_last_unless_input_dims_say_otherwise(key):
    config = CNNEncoderConfig(cnn_filter_specifiers=[[2, 3, 2]])
    image = np.random.default_rng(0).random((2, 3, 8, 8), np.float32)

    def features(config, image):
        encoder = build_encoder(config, Box(0, 1, image.shape[1:]))
        return jax.jit(encoder.init_with_output)(key, image)[0]

    assert_close(features(config, image), features(config, np.moveaxis(image, 1, -1)))
    assert features(config.replace(input_dims=[3, 8, 8]), image).shape == (2, 2 * 4 * 2)
