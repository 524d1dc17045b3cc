"""A network whose carry is the sum of what it has seen shows which steps each value remembers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.algorithms.parts.steps import Reader, Steps, by_window
from tests.helpers import MEMORY, Recall, Summing, small_dqn

OBS = jnp.array([[1.0, 2.0, 4.0, 8.0, 16.0]])
WINDOW = jrl.Transition(
    obs=OBS,
    action=jnp.zeros((1, 5)),
    reward=OBS,
    next_obs=jnp.array([[2.0, 4.0, 1000.0, 16.0, 32.0]]),
    terminated=jnp.zeros((1, 5), bool),
    truncated=OBS == 4,
    extras={"carry": jnp.full((1, 5), 100.0)},
)


def reader(**options):
    return Reader(Summing(), Steps(WINDOW, **options), (jax.random.key(0),) * 2)


def test_values_start_from_the_stored_carry_and_forget_at_an_episodes_end():
    summing = reader(gamma=0.5, n_step=2, burn_in=1)
    batch = summing.steps.rows
    np.testing.assert_array_equal(summing.apply(1, batch.obs), [103, 107, 8])
    np.testing.assert_array_equal(summing.next_apply(1, batch.next_obs), [1107, 1107, 56])
    np.testing.assert_array_equal(batch.reward, [4, 4, 16])
    np.testing.assert_array_equal(summing.steps.gamma, [0.25, 0.5, 0.25])
    assert by_window(jnp.array([1, -4, 1]), 1) == pytest.approx(0.9 * 4 + 0.1 * 2)


def test_other_observations_take_the_place_of_the_batchs():
    summing, other = reader(gamma=0.5, n_step=2, burn_in=1), jnp.array([10.0, 20.0, 30.0])
    np.testing.assert_array_equal(summing.apply(1, other), [111, 131, 30])
    np.testing.assert_array_equal(summing.next_apply(1, other), [117, 127, 54])
    with pytest.raises(ValueError, match="the batch's 3 rows, not 2"):
        summing.apply(1, other[:2])


@pytest.mark.parametrize(("burn_in", "value", "slope"), [(0, 101, 1), (2, 107, 4), (3, 8, 8)])
def test_no_gradient_flows_into_the_burn_in(burn_in, value, slope):
    summing = reader(gamma=1.0, n_step=1, burn_in=burn_in)
    first = jax.value_and_grad(lambda weight: summing.apply(weight, summing.steps.rows.obs)[0])
    assert first(1.0) == (value, slope)


@pytest.mark.long
def test_dqn_with_memory_and_priorities_recalls_the_side(key):
    algo = small_dqn(encoder=MEMORY, sequence_length=4, burn_in=2, prioritized_replay=True)
    run = jrl.train(algo, Recall(), key=key, steps=6_000, evaluations=2)
    assert run.history["eval_return"][-1] == 1
    with pytest.raises(ValueError, match="learns from sequences"):
        algo.update(key, run.state, jrl.Transition([[1.0]], [0], [1.0], [[1.0]], [False]))
