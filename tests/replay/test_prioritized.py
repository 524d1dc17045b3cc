import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

from jrl.replay import PrioritizedReplay
from tests.helpers import assert_same

add = jax.jit(PrioritizedReplay.add)


def filled(steps, capacity, envs=1, window=1):
    """Step t of env e holds 1000 * e + t."""
    first = 1000 * jnp.arange(envs)
    replay = PrioritizedReplay.create(first, capacity, window)
    for time in range(steps):
        replay = add(replay, first + time)
    return replay


def test_samples_follow_the_priorities(key):
    priority = 1 + np.arange(300) % 7
    replay = filled(300, capacity=400).prioritize(np.arange(300), priority)
    counts = np.bincount(replay.sample(key, 60_000)[:, 0])
    assert scipy.stats.chisquare(counts, 60_000 * priority / priority.sum()).pvalue > 0.01


def test_weights_undo_the_bias(key):
    slots, weight = filled(2, capacity=4).prioritize([0, 1], [1, 4]).draw(key, 50, beta=0.5)
    np.testing.assert_allclose(weight, np.where(slots == 0, 1, 0.5))


def test_after_1000_updates_the_root_is_the_sum_and_no_empty_slot_is_drawn(key):
    def update(replay, key):
        slots, _ = replay.draw(key, 32)
        return replay.prioritize(slots, 10 ** jax.random.uniform(key, 32, float, -6, 6)), slots

    replay, slots = jax.lax.scan(update, filled(50, 1000, envs=3), jax.random.split(key, 1000))
    assert replay.tree.total == pytest.approx(np.float64(replay.tree.weights).sum(), rel=1e-6)
    assert slots.max() < 150


def test_a_new_item_gets_the_highest_priority_so_far():
    replay = filled(2, capacity=4).prioritize([0], [2.7]).prioritize([0], [0.1])
    assert add(replay, jnp.array([2])).tree.weights[2] == np.float32(2.7)


def test_an_error_that_is_not_finite_spoils_nothing():
    replay = filled(4, capacity=4).prioritize([0, 1, 2], [np.nan, 2, np.inf])
    np.testing.assert_array_equal(replay.tree.weights[:4], [1, 2, 1, 1])
    assert (replay.tree.total, replay.max_priority) == (5, 2)


@pytest.mark.parametrize("steps", [3, 8, 13])
def test_only_whole_windows_are_drawn(key, steps):
    windows = filled(steps, capacity=16, envs=2, window=3).sample(key, 500)
    starts = [1000 * env + t for env in range(2) for t in range(max(0, steps - 8), steps - 2)]
    assert {tuple(row) for row in windows.tolist()} == {(t, t + 1, t + 2) for t in starts}


def test_contents_are_oldest_first_and_restore_the_very_same_buffer():
    replay = filled(43, capacity=40).prioritize(np.arange(40), np.linspace(0.1, 3, 40))
    contents = replay.contents()
    np.testing.assert_array_equal(contents["steps"][:, 0], np.arange(3, 43))
    assert_same(filled(0, capacity=40).with_contents(contents), replay)
