import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrl.schedules import Clock, linear


@pytest.mark.parametrize(("step", "value"), [(0, 1.0), (25, 0.8), (100, 0.2), (1e12, 0.2)])
def test_linear_takes_a_traced_length(step, value):
    assert jax.jit(linear)(1.0, 0.2, 100, step) == pytest.approx(value)


def test_a_length_of_zero_is_already_at_the_end():
    assert linear(1.0, 0.25, 0, 0) == 0.25


@given(st.lists(st.integers(0, 2**33), max_size=5))
def test_the_clock_counts_exactly_past_32_bits(strides):
    clock = Clock.create(10)
    for stride in strides:
        clock = clock.advance(stride)
    assert int(clock) == sum(strides)


def test_a_traced_stride_carries_into_the_high_word():
    clock = Clock.create(10)
    for _ in range(5):
        clock = jax.jit(Clock.advance)(clock, np.int32(2**30))
    assert int(clock) == 5 * 2**30
    assert clock.tick(500)[1]
