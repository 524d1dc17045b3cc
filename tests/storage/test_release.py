"""Runs and sweeps that release 0.1 wrote. A failure here needs a migration, not new files."""

import functools
import json

import jax
import numpy as np
import pytest

import jrl
from tests.storage import write_misread as misread
from tests.storage.own_code import Flags
from tests.storage.stored import assert_behaves_by, copied
from tests.storage.write_release import FOLDER, MORE, OWN, behaviour, sweep

VALUES = json.loads((FOLDER / "values.json").read_text())
RUNS = ["recurrent-replay", "flags", "flags-sac", "flags-ppo", "planes", "own-algorithm", "bandit"]
RUNS += ["lr[0.01]"]
assert_behaves = functools.partial(assert_behaves_by, behaviour)
pytestmark = pytest.mark.filterwarnings("error:The run")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_acts_as_it_did_and_trains_on_as_it_would_have(name, tmp_path):
    run = jrl.load(FOLDER / name, **OWN.get(name, {}))
    assert_behaves(run, VALUES[name]["saved"])
    jrl.save(tmp_path, jrl.resume(run, **MORE))
    assert_behaves(jrl.load(tmp_path, **OWN.get(name, {})), VALUES[name]["resumed"])


def test_stacked_runs_act_as_they_did():
    runs = jrl.load(FOLDER / "flags-stacked", env=Flags())
    assert_behaves(jax.tree.map(lambda x: x[1], runs), VALUES["flags-stacked"]["saved"])


@pytest.mark.parametrize(
    ("name", "own", "point"),
    [("unfinished-sweep", {}, {"gamma": 0.5}), ("unfinished-flags", {"env": Flags()}, {})],
)
def test_an_unfinished_sweep_opens_and_ends_as_it_would_have(name, own, point, tmp_path):
    directory = copied(FOLDER / name, tmp_path)
    half = jrl.load_results(directory, **own).run(seed=1, **point)
    assert half.steps == 32
    assert_behaves(half, VALUES[name]["saved"])
    whole = sweep(name, directory=directory)
    np.testing.assert_allclose(whole.history["loss"], VALUES[name]["loss"], rtol=1e-3)
    assert_behaves(jrl.load_results(directory, **own).run(seed=1, **point), VALUES[name]["resumed"])


def test_a_new_run_on_a_loaded_env_reads_flags_rightly():
    run = jrl.load(FOLDER / "flags", env=Flags())
    assert jax.tree.structure(run.env) == jax.tree.structure(jrl.make(Flags()))


def test_a_grid_with_a_stale_time_limit_opens_but_is_not_mixed_with_right_ones(tmp_path):
    directory = copied(FOLDER / "deep-sea-sweep", tmp_path)
    assert_behaves(jrl.load_results(directory).run(seed=1), VALUES["deep-sea-sweep"]["saved"])
    with pytest.raises(ValueError, match="env_max_steps_in_episode is 8 there and 3 here"):
        sweep("deep-sea-sweep", directory=directory)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=pytest.mark.long) for x in ("start", "bits")] + ["integers"]
)
def test_a_run_on_a_misread_action_space_goes_on_as_it_would_have(name, tmp_path):
    with pytest.warns(UserWarning, match="misreading"):
        jrl.save(tmp_path, jrl.load(misread.FOLDER / name, env=misread.Misread(name)))
    run = jrl.resume(jrl.load(tmp_path, env=misread.Misread(name)), **misread.SHORT)
    recorded = json.loads((misread.FOLDER / "values.json").read_text())[name]
    np.testing.assert_allclose(misread.behaviour(run), recorded, rtol=1e-3)
