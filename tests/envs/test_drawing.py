import jax
import numpy as np
import pytest

import jrl
from jrl.envs.drawing import draw
from jrl.spaces import Box
from jrl.testing import Choice

# MNIST is downloaded.
NAMES = [name for name in jrl.envs.names() if "MNIST" not in name and "/" not in name]


@pytest.fixture(autouse=True)
def gymnax_promotes_ranks():
    with jax.numpy_rank_promotion("allow"):
        yield


def first_picture(source):
    env = jrl.make(source)
    obs, state = jax.device_get(jax.jit(env.reset)(jax.random.key(0)))
    return draw(env, state, obs)


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_every_env_that_says_it_draws_draws(name):
    if not any(hasattr(jrl.make(name).source, method) for method in ("draw", "render")):
        pytest.skip("It has no way to draw itself.")
    picture = first_picture(name)
    assert (picture.dtype, picture.shape[2:]) == (np.uint8, (3,))
    assert picture.std() > 0


def test_a_render_may_give_pixels():
    class Red(Choice):
        def render(self, state, params):
            return np.tile(np.uint8([255, 0, 0]), (4, 5, 1))

    assert first_picture(Red()).tolist() == [[[255, 0, 0]] * 5] * 4


def test_an_observation_with_its_channels_first_is_drawn_as_a_picture():
    class Green(Choice):
        def get_obs(self, state, params=None, key=None):
            return np.tile(np.uint8([0, 255, 0])[:, None, None], (1, 16, 16))

        def observation_space(self, params):
            return Box(0, 255, (3, 16, 16), np.uint8)

    assert np.unique(first_picture(Green()).reshape(-1, 3), axis=0).tolist() == [[0, 255, 0]]
