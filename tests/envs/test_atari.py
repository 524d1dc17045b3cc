"""Games that wait for the player."""

import pytest

import jrl

pytestmark = pytest.mark.long


def test_a_policy_that_never_fires_loses_its_five_lives_in_breakout(key):
    env = jrl.make("atari/Breakout", max_num_frames_per_episode=4_000)
    scores = jrl.evaluate(lambda key, obs: 0, env=env, key=key, episodes=16, metrics=True)
    # A ball falls in 24 steps.
    assert 5 * 20 < scores["length"].min() <= scores["length"].max() < 5 * 30
