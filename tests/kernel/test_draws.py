"""The kernel's random numbers against JAX's, bit for bit, for each instruction set of this CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random

import jrl
from jrl import kernel
from jrl.experiments.running.program import Program
from jrl.kernel.choice import SETS
from jrl.kernel.draws import lower
from jrl.kernel.library import DRAWS
from tests.helpers import small_dqn

# Around the widths of the vectors, which are 4, 8 and 16.
SHAPES = (), (1,), (3,), (8,), (16,), (17,), (3, 11), (130,)


def usual(key, data):
    bits = [random.bits(key, shape, jnp.uint32) for shape in SHAPES]
    keys = [*(random.split(key, shape) for shape in SHAPES[2:]), random.fold_in(key, data)]
    return bits, list(map(random.key_data, keys)), random.normal(key, (5,))


def unusual(key, data):
    other = random.split(random.key(data, impl="rbg"))[1]
    each_with_each = jax.vmap(jax.vmap(random.fold_in, (0, None)), (None, 0))
    crossed = each_with_each(jnp.stack([key, key]), data + jnp.arange(3, dtype=data.dtype))
    narrow, none = random.bits(key, (5,), jnp.uint8), random.bits(key, (0, 2))
    return random.bits(other, (5,)), random.key_data(crossed), narrow, none


@pytest.fixture(params=SETS)
def instructions(request, monkeypatch):
    monkeypatch.setenv("JRL_KERNEL", request.param)
    if not kernel.status().instructions:
        pytest.skip(str(kernel.status()))


def compared(function, in_axes=None):
    """Hold `function` to what JAX computes, and return its program."""
    keys, data = random.split(random.key(7), 19), np.uint32(2**32 - 1) - np.arange(19, dtype="u4")
    pairs = zip((keys, data), in_axes or (None, None), strict=True)
    arguments = [x[0] if axis is None else x for x, axis in pairs]
    plain = jax.jit(jax.vmap(function, in_axes) if in_axes else function)
    lowered = lower(plain.trace(*arguments))
    jax.tree.map(np.testing.assert_array_equal, lowered.compile()(*arguments), plain(*arguments))
    return lowered.as_text()


@pytest.mark.parametrize("in_axes", [None, (0, 0)])
def test_draws_are_those_of_jax(in_axes, instructions):
    program = compared(usual, in_axes)
    assert DRAWS in program
    assert "threefry" not in program


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0)])
def test_one_key_or_one_number_is_folded_with_many(in_axes, instructions):
    assert DRAWS in compared(lambda *x: random.key_data(random.fold_in(*x)), in_axes)


def test_other_generators_widths_and_layouts_are_left_to_jax():
    assert DRAWS not in compared(unusual)
    with jax.threefry_partitionable(False):
        assert DRAWS not in compared(lambda key, _: random.bits(random.split(key)[1], (5,)))


def test_no_draw_goes_to_a_kernel_that_is_off(monkeypatch):
    monkeypatch.setenv("JRL_KERNEL", "off")
    assert DRAWS not in compared(lambda key, _: random.bits(key))


def test_a_sweep_draws_on_the_kernel_in_every_stage(built_kernel, monkeypatch):
    programs, compile = [], Program.compile
    monkeypatch.setattr(Program, "compile", lambda *x: programs.append(compile(*x)) or programs[-1])
    jrl.sweep(small_dqn(), "CartPole-v1", steps=400, seeds=1, evaluations=1, progress=False)
    (program,) = programs[0].values()
    for stage in vars(program).values():
        assert DRAWS in stage.as_text()
        assert "threefry" not in stage.as_text()
