"""What release 0.3 wrote. A failure here needs a migration, not new files."""

import functools
import json

import numpy as np
import pytest

import jrl
from tests.helpers import assert_same
from tests.storage import write_release_0_3 as release
from tests.storage.stored import assert_behaves_by, copied
from tests.storage.write_release_0_3 import FOLDER, MORE, behaviour, load

VALUES = json.loads((FOLDER / "values.json").read_text())
QUICK = "agent-discrete", "addons"
assert_behaves = functools.partial(assert_behaves_by, behaviour)
pytestmark = pytest.mark.filterwarnings("error:The run")


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.long) for x in release.RUNS]
)
def test_a_run_acts_as_it_did(name):
    assert_behaves(load(FOLDER / name, name), VALUES[name]["saved"])


@pytest.mark.long
@pytest.mark.parametrize("name", release.RUNS)
def test_a_run_trains_on_as_it_would_have(name):
    assert_behaves(jrl.resume(load(FOLDER / name, name), **MORE), VALUES[name]["resumed"])


def test_a_data_set_opens(key):
    assert_same(jrl.Dataset.load(FOLDER / "logs").sample(key, 64), release.logs().sample(key, 64))


@pytest.mark.long
def test_a_sweep_opens_and_is_not_trained_again(tmp_path):
    again = release.sweep(directory=copied(FOLDER / "sweep", tmp_path), callback=pytest.fail)
    for results in jrl.load_results(FOLDER / "sweep"), again:
        assert_behaves(results.run(seed=1, gamma=0.8), VALUES["sweep"])


@pytest.mark.long
def test_a_study_opens_with_its_baseline_and_is_not_trained_again(tmp_path):
    again = release.study(directory=copied(FOLDER / "study", tmp_path), callback=pytest.fail)
    for study in jrl.load_study(FOLDER / "study"), again:
        assert study.scores(normalized=False).values.tolist() == VALUES["study"]


@pytest.mark.long
def test_a_search_opens_and_is_not_trained_again(tmp_path):
    tuned = release.search(directory=copied(FOLDER / "search", tmp_path), callback=pytest.fail)
    np.testing.assert_equal(release.findings(tuned), VALUES["search"])
