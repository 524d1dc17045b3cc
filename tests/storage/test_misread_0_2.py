"""Work on envs that release 0.2 read otherwise. A failure here needs a migration, not new files."""

import json

import jax
import numpy as np
import pytest

import jrl
from jrl.core.identity import digest
from jrl.envs.making import literally
from jrl.storage.migrations.corrections import corrections
from tests.storage import write_misread_0_2 as release
from tests.storage import write_release_0_2
from tests.storage.own_earlier import Board
from tests.storage.own_hosts import normalized_walk
from tests.storage.stored import copied
from tests.storage.test_release_0_2 import assert_behaves
from tests.storage.write_misread_0_2 import CASES, FOLDER, QUIET, SEEING
from tests.storage.write_release_0_2 import DQN, MORE

VALUES = json.loads((FOLDER / "values.json").read_text())
pytestmark = pytest.mark.filterwarnings("error:The run", "ignore:The policy was trained on")


@pytest.mark.parametrize(
    "name", ["clipped", *(pytest.param(x, marks=pytest.mark.long) for x in ("board", "scaled"))]
)
def test_a_sweeps_run_acts_as_it_did_also_when_saved_again(name, tmp_path):
    env = CASES[name][1]
    run = jrl.load_results(FOLDER / name, env=env).run(seed=0)
    assert_behaves(run, VALUES[name])
    jrl.save(tmp_path, run)
    assert_behaves(jrl.load(tmp_path, env=env), VALUES[name])


@pytest.mark.long
@pytest.mark.parametrize(("name", "cause"), [("clipped", "clipping"), ("scaled", "scored Walk by")])
def test_a_finished_sweep_opens_but_takes_no_work_that_would_learn_otherwise(name, cause, tmp_path):
    directory = copied(FOLDER / name, tmp_path)
    for _ in range(2):
        results = release.sweep(name, directory=directory, callback=pytest.fail)
        assert_behaves(results.run(seed=0), VALUES[name])
        with pytest.raises(ValueError, match=rf"begun by jrl 0\.2, which .*{cause}"):
            release.sweep(name, directory=directory, seeds=2)


@pytest.mark.long
def test_a_guessed_order_of_channels_stays_with_its_weights_alone(tmp_path, key):
    run = jrl.load(FOLDER / "board-run", env=Board())
    assert_behaves(run, VALUES["board"])
    more = release.sweep("board", directory=copied(FOLDER / "board", tmp_path), seeds=2)
    assert_behaves(more.run(seed=0), VALUES["board"])
    # With no rate to learn at, what starts from the weights keeps them.
    still = SEEING.replace(learning_rate=1e-12)
    jrl.sweep(still, Board(), start_from=run, directory=tmp_path / "new", **QUIET)
    started = jrl.load_results(tmp_path / "new", env=Board()).run(seed=0)
    assert_behaves(started.replace(collector=run.collector), VALUES["board"])
    with pytest.raises(ValueError, match="may have 4 channels"):
        jrl.train(SEEING, run.env, key=key, **MORE)
    with pytest.raises(ValueError, match="may have 4 channels"):
        jrl.sweep(SEEING, run.env, **QUIET)


@pytest.mark.long
def test_a_study_opens_but_takes_no_algorithm_that_would_meet_another_task(tmp_path):
    directory = copied(FOLDER / "study", tmp_path)
    scores = jrl.load_study(directory, env=normalized_walk).scores(normalized=False)
    assert release.study(directory=directory, callback=pytest.fail).scores(False).equals(scores)
    with pytest.raises(ValueError, match=r"begun by jrl 0\.2"):
        release.study([DQN, CASES["clipped"][0]], directory=directory)


@pytest.mark.long
def test_a_search_opens_but_takes_no_more_trials(tmp_path):
    directory = copied(FOLDER / "search", tmp_path)
    for _ in range(2):
        tuned = release.search(directory=directory, callback=pytest.fail)
        assert_behaves(tuned.results.run(seed=1), VALUES["search"])
        with pytest.raises(ValueError, match=r"begun by jrl 0\.2"):
            release.search(directory=directory, trials=4)


@pytest.mark.long
def test_what_starts_from_a_run_under_a_learning_wrapper_keeps_that_wrapper(tmp_path, key):
    with pytest.warns(UserWarning, match="statistics, which were not stored"):
        run = jrl.load(write_release_0_2.FOLDER / "host-normalized", env=normalized_walk)
    trained = jrl.train(run.algo, normalized_walk, key=key, start_from=run, **MORE)
    jrl.save(tmp_path / "run", trained)
    jrl.sweep(run.algo, normalized_walk, start_from=run, directory=tmp_path / "sweep", **QUIET)
    swept = jrl.load_results(tmp_path / "sweep", env=normalized_walk).run(seed=0)
    for each in jrl.load(tmp_path / "run", env=normalized_walk), swept:
        # The env itself shows 99 or 101.
        assert np.abs(jax.device_get(jrl.resume(each, **MORE).collector.obs)).max() < 10


def pong():
    pytest.importorskip("ale_py")
    return "atari/Pong"


def riddle():
    return jrl.make(pytest.importorskip("jaxmarl").make("switch_riddle"), cooperative=False)


def balance():
    playground = pytest.importorskip("mujoco_playground")
    env = playground.dm_control_suite.load("CartpoleBalance", config_overrides={"impl": "jax"})
    return playground.wrapper.wrap_for_brax_training(env, episode_length=200)


@pytest.mark.long
@pytest.mark.parametrize(
    ("build", "released", "cause"),
    [
        (pong, "fa04343fa448", "press fire"),
        (riddle, "29a05bd84078", "whole of its team's reward"),
        (balance, "b7d070eca5b3", "dropped the wrappers"),
    ],
)
def test_a_suites_env_taken_literally_has_the_releases_digest(build, released, cause):
    with jax.numpy_rank_promotion("allow"):
        env = literally(jrl.make(build()))
    assert digest(env.source) == released
    assert cause in next(corrections(None, env, 2))
    assert not list(corrections(None, env, 3))
