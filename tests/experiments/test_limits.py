"""What is too large is refused before any work, and what is only large starts at once."""

import itertools

import numpy as np
import pytest

import jrl
from jrl.experiments.planning import grid as grids
from jrl.testing import Endless, count_compilations
from tests.helpers import small_dqn, small_on_policy, sweep

TOO_LARGE = [
    ({"eval_episodes": 1e8}, "the limit is 10,000,000"),
    ({"steps": 1e9, "evaluations": 1e8}, "the limit is 1,000,000"),
    ({"algo": small_dqn(buffer_size=2e9), "env": "Breakout-MinAtar"}, "GB .* Lower buffer_size"),
    ({"algo": small_on_policy(num_envs=1e6, n_steps=1e6)}, "Lower num_envs or n_steps"),
    ({"algo": small_dqn(gradient_steps=2e9), "env": "Breakout-MinAtar"}, "Lower gradient_steps"),
    ({"algo": small_dqn(head_dims=[1e6, 1e6])}, "Lower the networks' widths"),
]


@pytest.mark.parametrize(("options", "message"), TOO_LARGE)
def test_train_and_sweep_refuse_what_cannot_fit(options, message, key, tmp_path):
    options = {"algo": small_dqn(), "env": "CartPole-v1", "steps": 400} | options
    with count_compilations() as compiled:
        with pytest.raises(ValueError, match=message):
            jrl.train(**options, key=key)
        with pytest.raises(ValueError, match=message):
            sweep(**options, directory=tmp_path)
    assert not {"jit(_first_loop)", "jit(start)"} & set(compiled)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("many", [np.arange(10**7), range(10**20), itertools.count()], ids=type)
def test_too_many_seeds_or_values_are_refused(many):
    for options in {"seeds": many}, {"grid": {"gamma": many}}, {"seeds": 1e20}:
        with pytest.raises(ValueError, match="the limit is 1,000,000"):
            sweep(**options)


class Enough(Exception):
    pass


@pytest.mark.long
def test_a_million_points_start_training_without_being_made_first(tmp_path, monkeypatch):
    def stop(labels, point):
        raise Enough

    made, with_floats = [], grids.Point.with_floats
    monkeypatch.setattr(grids.Point, "with_floats", lambda *x: made.append(1) or with_floats(*x))
    grid = {"gamma": np.linspace(0, 1, 1000), "env_gravity": np.linspace(1, 20, 1000)}
    with pytest.raises(Enough):
        sweep(grid=grid, seeds=1, callback=stop, directory=tmp_path)
    assert len(made) < 100
    assert jrl.load_results(tmp_path).run(gamma=0, env_gravity=1).env.params.gravity == 1


def test_an_env_whose_limit_is_the_largest_int_has_none():
    results = sweep(env=jrl.make(Endless(), max_steps_in_episode=2**31 - 1), seeds=1, evaluations=1)
    assert results.history["eval_return"].item() == 100_000
