"""Checkpoints that a released jrl wrote. A failure here needs a migration, not new files."""

import json
import shutil

import numpy as np
import pytest

import jrl
from tests.helpers import ROOT, assert_same
from tests.storage.write_format import probe

FOLDER = ROOT / "tests" / "data" / "format-1"
VALUES = json.loads((FOLDER / "values.json").read_text())


@pytest.mark.parametrize(
    "name",
    [
        "rainbow",
        "maddpg",
        "ppo",
        *(pytest.param(x, marks=pytest.mark.long) for x in ("pqn", "sac")),
    ],
)
def test_each_family_opens_computes_what_it_did_and_can_train_on(name):
    run = jrl.load(FOLDER / name)
    np.testing.assert_allclose(probe(run), VALUES[name], rtol=1e-4, atol=1e-5)
    longer = jrl.resume(run, steps=16, evaluations=1, eval_episodes=1)
    assert longer.history["step"].tolist() == [32, 64, 80]
    assert np.isfinite(longer.history["loss"][-1])
    assert not np.allclose(probe(run.replace(state=longer.state)), VALUES[name], atol=1e-4)


def test_a_policy_opens():
    policy, whole = (
        jrl.load(FOLDER / name).state.team.actors["agent"] for name in ("policy", "sac")
    )
    assert_same(policy.params, whole.params)


def test_a_sweep_opens_and_counts_as_finished(tmp_path):
    run = jrl.load_results(FOLDER / "sweep").run(seed=1, gamma=0.9)
    np.testing.assert_allclose(probe(run), VALUES["sweep"], rtol=1e-4, atol=1e-5)
    short = {"steps": 64, "evaluations": 2, "eval_episodes": 1, "seeds": 2, "progress": False}
    copy = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    again = jrl.sweep(run.algo, "CartPole-v1", **short, grid={"gamma": [0.5, 0.9]}, directory=copy)
    assert_same(again.run(seed=1, gamma=0.9), run)
