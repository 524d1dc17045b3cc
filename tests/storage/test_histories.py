"""Any order of training, saving, loading, replacing and resuming keeps the counts and the bits."""

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jrl
from tests.helpers import Counting, assert_same, small_dqn

SHORT = {"evaluations": 1, "eval_episodes": 1}
CHANGES = {
    "slower": lambda run: run.replace(algo=run.algo.replace(train_freq=3)),
    "faster": lambda run: run.replace(algo=run.algo.replace(train_freq=1)),
    "gamma": lambda run: run.replace(algo=run.algo.replace(gamma=run.algo.gamma / 2)),
    "drop replay": lambda run: run.replace(replay=None),
}
moves = st.lists(st.sampled_from([*CHANGES, 12, 24, 36]), min_size=2, max_size=6)


class Noise(Counting):
    """Each observation is drawn from the step's key, so equal ones show a key used twice."""

    def step_env(self, key, state, action, params):
        _, *rest = super().step_env(key, state, action, params)
        return jax.random.normal(key, (1,)), *rest


@pytest.fixture(scope="module")
def start():
    algo = small_dqn(n_step=8, learning_starts=0)
    return jrl.train(algo, Noise(), key=jax.random.key(0), steps=40, **SHORT)


def apply(run, move):
    return CHANGES[move](run) if move in CHANGES else jrl.resume(run, steps=move, **SHORT)


@settings(max_examples=3)
@given(moves=moves)
@example(moves=["slower", 24, "faster", 12])
@example(moves=["drop replay", 12, 12, "gamma", 24])
@pytest.mark.long
def test_a_trip_to_disk_or_a_cut_after_any_move_changes_nothing(start, tmp_path_factory, moves):
    whole, cut, folder = start, start, tmp_path_factory.mktemp("agent")
    for move in moves:
        whole = apply(whole, move)
        for piece in [move] if move in CHANGES else [12] * (move // 12):
            jrl.save(folder, apply(cut, piece))
            cut = jrl.load(folder, env=Noise())
    assert_same(cut.replace(history={}), whole.replace(history={}))
    taken = 40 + sum(move for move in moves if move not in CHANGES)
    assert whole.steps == cut.steps == int(whole.state.clock) == whole.history["step"][-1] == taken
    if whole.replay is not None:
        seen = whole.replay.contents()["steps"].next_obs[: whole.replay.size]
        assert len(np.unique(seen)) == seen.size


def test_a_new_buffer_holds_a_whole_window_before_the_first_update(start):
    run = start.replace(replay=None)
    for _ in range(4):
        run = jrl.resume(run, steps=8, **SHORT)
    assert np.isnan(run.history["loss"][1:]).tolist() == [True, True, True, False]


def test_resuming_and_a_trip_to_disk_keep_the_pytrees_structure(start, tmp_path):
    later = jrl.resume(start, steps=12, **SHORT).replace(steps=start.steps)
    assert jax.tree.structure(later) == jax.tree.structure(start)
    jrl.save(tmp_path, bare := start.replace(replay=None))
    assert jax.tree.structure(jrl.load(tmp_path, env=Noise())) == jax.tree.structure(bare)
