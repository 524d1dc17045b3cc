"""Algorithms that release 0.2 stored with other fields train on as they would have."""

import json

import pytest

import jrl
from tests.storage.write_fields_0_2 import FOLDER, resumed, second, weights

VALUES = json.loads((FOLDER / "values.json").read_text())


def test_a_grid_over_soft_opens_as_the_two_classes():
    results = jrl.load_results(FOLDER / "soft-grid")
    plain, soft = (results.run(soft=x, temperature=0.5).algo for x in (False, True))
    assert (type(plain), plain.policy_delay, plain.target_noise) == (jrl.TD3, 1, None)
    assert (type(soft), soft.temperature) == (jrl.SAC, 0.5)


@pytest.mark.long
def test_both_train_on():
    results = jrl.load_results(FOLDER / "soft-grid")
    found = [resumed(results.run(soft=x, temperature=0.5)) for x in (False, True)]
    assert found == pytest.approx(VALUES["soft-grid"], abs=1e-3)


@pytest.mark.long
def test_stacked_runs_of_qmix_train_on_after_being_saved_again(tmp_path):
    jrl.save(tmp_path, jrl.load(FOLDER / "qmix"))
    assert resumed(second(jrl.load(tmp_path))) == pytest.approx(VALUES["qmix"], abs=1e-3)


@pytest.mark.long
def test_a_soft_maddpg_opens_as_hasac_with_its_own_teamwork():
    # A group's actions are drawn in another order, so its weights go on otherwise.
    run = second(jrl.load(FOLDER / "soft-maddpg"))
    teamwork = run.algo.critic, run.algo.teammate_actions, run.algo.sequential, run.algo.twin
    assert (type(run.algo), *teamwork) == (jrl.HASAC, "per_agent", "buffer", False, False)
    assert 0 < abs(resumed(run) - weights(run.state)) < 10


@pytest.mark.long
def test_a_categorical_distribution_keeps_its_bounds():
    results = jrl.load_results(FOLDER / "rainbow")
    assert not results.run().algo.widen
    found = [resumed(results.run()), weights(results.best_run().state)]
    assert found == pytest.approx(VALUES["rainbow"], abs=1e-3)
