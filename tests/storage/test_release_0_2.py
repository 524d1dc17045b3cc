"""What release 0.2 wrote. A failure here needs a migration, not new files."""

import functools
import json
import sys

import jax
import numpy as np
import pytest

import jrl
from jrl.training.players import seat
from tests.storage import write_release_0_2 as release
from tests.storage.own_code import Flags
from tests.storage.own_hosts import Walk
from tests.storage.stored import assert_behaves_by, copied
from tests.storage.write_release_0_2 import FOLDER, MORE, OWN, behaviour

VALUES = json.loads((FOLDER / "values.json").read_text())
QUICK = "mappo-memory", "crossq", "host-function", "host-normalized", "host-team"
assert_behaves = functools.partial(assert_behaves_by, behaviour)
pytestmark = pytest.mark.filterwarnings("error:The run", "ignore:The policy was trained on")


@pytest.fixture(autouse=True)
def broadcasting_in_jaxmarl(request):
    with jax.numpy_rank_promotion("allow" if "smax" in request.node.name else "raise"):
        yield


def load(path, name):
    if name == "smax-object":
        pytest.importorskip("jaxmarl")
        return jrl.load(path, env=release.smax_object())
    return jrl.load(path, **({"env": OWN[name]} if name in OWN else {}))


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.long) for x in release.runs()]
)
def test_a_run_acts_as_it_did(name):
    assert_behaves(load(FOLDER / name, name), VALUES[name]["saved"])


@pytest.mark.long
@pytest.mark.parametrize("name", release.runs())
def test_a_run_trains_on_as_it_would_have(name, tmp_path):
    jrl.save(tmp_path, jrl.resume(load(FOLDER / name, name), **MORE))
    assert_behaves(load(tmp_path, name), VALUES[name]["resumed"])


def test_an_unfinished_sweep_opens_and_ends_as_it_would_have(tmp_path):
    directory, recorded = copied(FOLDER / "unfinished-sweep", tmp_path), VALUES["unfinished-sweep"]
    half = jrl.load_results(directory, env=Flags()).run(seed=1)
    assert half.steps == recorded["steps"] < 64
    assert_behaves(half, recorded["saved"])
    whole = release.sweep("unfinished-sweep", directory=directory)
    np.testing.assert_allclose(whole.history["loss"], recorded["loss"], rtol=1e-3)


def test_a_sweep_on_a_python_env_opens(tmp_path):
    results = jrl.load_results(FOLDER / "host-sweep", env=Walk)
    assert_behaves(results.run(seed=1), VALUES["host-sweep"]["saved"])
    directory = copied(FOLDER / "host-sweep", tmp_path)
    if sys.version_info[:2] != (3, 11):  # That release hashed bytecode, and noted no Python.
        jrl.experiments.accept_code(directory)
    again = release.sweep("host-sweep", directory=directory)
    assert again.history.equals(results.history)


def test_a_study_opens_and_is_not_trained_again(tmp_path):
    stored = jrl.load_study(FOLDER / "study")
    again = release.study(directory=copied(FOLDER / "study", tmp_path), callback=pytest.fail)
    for study in stored, again:
        assert study.scores(normalized=False).values.tolist() == VALUES["study"]["scores"]


def test_a_search_opens_and_is_not_trained_again(tmp_path):
    tuned = release.search(directory=copied(FOLDER / "search", tmp_path), callback=pytest.fail)
    assert tuned.trials.to_dict("list") == VALUES["search"]["trials"]
    assert tuned.results.history["eval_return"].values.tolist() == VALUES["search"]["fresh"]


@pytest.mark.long
def test_a_search_keeps_the_default_number_of_fresh_seeds_that_it_began_with(tmp_path):
    directory = copied(FOLDER / "search", tmp_path)
    for options in {}, {"callback": pytest.fail}:
        tuned = release.search(directory=directory, fresh_seeds=None, **options)
        assert tuned.results.history["seed"].values.tolist() == [*range(1, 9)]


@pytest.mark.filterwarnings("ignore:The policy was trained on what NormalizeObservation")
def test_an_env_that_is_given_to_evaluate_is_read_as_the_run_read_it():
    run = load(FOLDER / "host-normalized", "host-normalized")
    assert seat(run, OWN["host-normalized"], False)[1].spec.literal
