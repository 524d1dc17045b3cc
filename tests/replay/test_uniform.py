import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from jrl.replay import PrioritizedReplay, Replay


def filled(steps, capacity, envs=1, window=1):
    """Step t of env e holds 100 * e + t."""
    first = 100 * jnp.arange(envs)
    replay = Replay.create(first, capacity, window)
    for time in range(steps):
        replay = jax.jit(Replay.add)(replay, first + time)
    return replay


def test_windows_are_consecutive_after_the_buffer_wraps(key):
    windows = filled(13, capacity=8, window=3).sample(key, 500)
    assert {tuple(row) for row in windows.tolist()} == {(t, t + 1, t + 2) for t in range(5, 11)}


@given(st.integers(2, 20))
def test_samples_are_exactly_the_stored_windows_of_each_env(steps):
    windows = filled(steps, capacity=18, envs=3, window=2).sample(jax.random.key(steps), 500)
    starts = [100 * env + t for env in range(3) for t in range(max(0, steps - 6), steps - 1)]
    assert {tuple(row) for row in windows.tolist()} == {(t, t + 1) for t in starts}


def test_sampling_is_uniform(key):
    _, counts = np.unique(filled(9, capacity=14, envs=2).sample(key, 14_000), return_counts=True)
    assert len(counts) == 14
    assert scipy.stats.chisquare(counts).pvalue > 0.01


def test_any_pytree_keeps_its_dtypes_and_values(key):
    step = {
        "image": jnp.full((1, 4, 4), 200, jnp.uint8),
        "pair": (jnp.array([True]), jnp.array([[-3, 2**31 - 1]]), jnp.array([-1e-3])),
    }
    sample = Replay.create(step, 4).add(step).sample(key, 1)
    for got, wanted in zip(jax.tree.leaves(sample), jax.tree.leaves(step), strict=True):
        np.testing.assert_array_equal(got[0], wanted, strict=True)


@pytest.mark.filterwarnings("error")
def test_float64_columns_lists_and_2e1_are_stored_as_clean_input_is(key):
    replay = PrioritizedReplay.create({"reward": np.zeros(2)}, 2e1).add({"reward": [[0.5], [0.5]]})
    slots, _ = replay.draw(key, 2.0)
    assert replay.shape == (10, 2)
    assert replay.read(slots)["reward"].tolist() == [[0.5], [0.5]]
    assert replay.prioritize(slots, np.full((2, 1), 3.0)).max_priority == 3


@pytest.mark.parametrize("kind", [Replay, PrioritizedReplay])
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda r: r.add({"x": np.zeros((2, 2, 3), int)}), r"step\['x'\] has shape \(2, 2, 3\)"),
        (lambda r: r.add({"x": np.zeros((4, 3, 2), int)}), r"\(4, 2, 3\) is expected"),
        (lambda r: r.add({"x": np.zeros((4, 2, 3))}), "holds floats"),
        (lambda r: r.sample(jax.random.key(0), 1), "but 0 have been added"),
        (lambda r: r.create({"x": np.zeros(4), "y": np.zeros(())}, 8), r"\[envs, \.\.\.\]"),
        (lambda r: r.create(np.zeros(4), 8, window=3), "holds 2 steps"),
    ],
)
def test_what_would_be_stored_or_drawn_wrongly_is_refused(kind, use, message):
    with pytest.raises(ValueError, match=message):
        use(kind.create({"x": np.zeros((4, 2, 3), int)}, 8))
