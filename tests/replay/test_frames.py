import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jrl
from jrl.replay import PrioritizedReplay, Replay
from jrl.replay.frames import FrameReplay
from tests.helpers import assert_same

STEPS, ENVS = 150, 2


def episodes(seed):
    """Stacks of three frames, in episodes of 32 to 60 steps."""
    random = np.random.default_rng(seed)
    obs, left, steps = np.zeros((ENVS, 3, 2, 2), np.uint8), np.zeros(ENVS, int), []
    for _ in range(STEPS):
        fresh = random.integers(256, size=obs.shape, dtype=np.uint8)
        obs = np.where((left == 0)[:, None, None, None], fresh, obs)
        left = np.where(left == 0, random.integers(32, 61, ENVS), left) - 1
        frame = random.integers(256, size=(ENVS, 1, 2, 2), dtype=np.uint8)
        after = np.concatenate([obs[:, 1:], frame], axis=1)
        steps.append(jrl.Transition(obs, left, np.float32(left), after, left < 0, left == 0))
        obs = after
    return jax.tree.map(lambda *x: np.stack(x), *steps)


@jax.jit
def sampled(replay, steps):
    replay = jax.lax.scan(lambda replay, step: (replay.add(step), None), replay, steps)[0].cut()
    return replay.with_contents(replay.contents()).sample(jax.random.key(0), 500)


@pytest.mark.parametrize("kind", [Replay, PrioritizedReplay])
@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_it_gives_the_samples_of_a_plain_buffer(kind, seed):
    steps = episodes(seed)
    first = jax.tree.map(lambda x: x[0], steps)
    plain, framed = kind.create(first, 128, 3), FrameReplay.create(first, 128, 3, kind)
    assert_same(sampled(framed, steps), sampled(plain, steps))
