"""The way in which an accelerator runs its rounds, tried on any device."""

import jax
import numpy as np
import pytest

import jrl
from jrl.regimes.parts import blocks
from jrl.regimes.parts.loop import Rounds
from jrl.training import stages
from tests.helpers import assert_close, assert_same, small, small_dqn

CASES = {
    "dqn": (small_dqn(prioritized_replay=True, target_update_interval=12), "CartPole-v1"),
    "matd3": (small(jrl.MATD3), "mpe/simple_speaker_listener"),
}


@pytest.mark.parametrize("name", ["dqn", pytest.param("matd3", marks=pytest.mark.long)])
def test_blocks_learn_what_single_rounds_do_wherever_they_are_cut(name, key, monkeypatch):
    algo, env = CASES[name][0], jrl.make(CASES[name][1])
    begun = jax.jit(stages.start)(algo, env, key, 1e3)

    def advance_by(way):
        monkeypatch.setattr("jrl.regimes.stepwise.each_round", way)
        compiled = jax.jit(lambda *x: stages.advance(algo, env, key, *x))
        return lambda loop, first, last: compiled(loop, Rounds(*np.int32([first, 16, last])))

    last = 16 + 2 * blocks.BLOCK + 5
    single = advance_by(blocks.one_by_one)(begun, 0, last)
    advance = advance_by(blocks.in_blocks)
    whole = advance(begun, 0, last)
    assert int(whole.state.clock) == 4 * last
    assert_close((whole.state, whole.collector), (single.state, single.collector), atol=1e-4)
    assert_same(whole, advance(advance(advance(begun, 0, 9), 9, 21), 21, last))
