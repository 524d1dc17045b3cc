import jax
import numpy as np
import pytest
from PIL import Image

import jrl
from jrl.envs.drawing import PIXELS, draw
from tests.helpers import small


@pytest.mark.long
def test_an_episode_is_a_gif_and_plays_in_a_notebook(key, tmp_path):
    run = jrl.train(small(jrl.MADDPG), "mpe/simple", key=key, steps=8, evaluations=1)
    episode = jrl.render(run, key=key)
    episode.save(tmp_path / "an episode.gif")
    assert episode.frames.shape == (25, PIXELS, PIXELS, 3)
    assert Image.open(tmp_path / "an episode.gif").n_frames > 1
    assert "data:image/gif;base64,R0lGOD" in episode._repr_html_()


@pytest.mark.parametrize(
    "name",
    ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0", "FourRooms-misc",
     "Snake-misc", "mpe/simple_world_comm"],
)  # fmt: skip
@jax.numpy_rank_promotion("allow")
def test_each_kind_of_env_is_drawn(name, key):
    env = jrl.make(name)
    obs, state = jax.device_get(env.reset(key))
    picture = draw(env, state, obs)
    assert picture.dtype == np.uint8
    assert len(np.unique(picture.reshape(-1, 3), axis=0)) >= 3


def test_an_env_that_cannot_be_drawn_says_how(key):
    env = jrl.make("MemoryChain-bsuite")
    with pytest.raises(ValueError, match=r"draw\(state, params\)"):
        draw(env, *env.reset(key)[::-1])
