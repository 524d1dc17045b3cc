import json
import pickle
import resource
import signal
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import jrl
from jrl.networks import FullyConnectedNetwork, RecurrentEncoderConfig
from jrl.storage import archive, records
from jrl.storage.description import describe
from jrl.storage.rebuilding import rebuild
from jrl.testing import Endless
from tests.helpers import ROOT, TINY, Counting, assert_same, small_dqn

SHORT = {"key": jax.random.key(0), "steps": 600, "evaluations": 4}


@pytest.fixture(scope="module")
def run():
    return jrl.train(small_dqn(), jrl.make("CartPole-v1", gravity=1.6), **SHORT)


@pytest.fixture
def path(run, tmp_path):
    jrl.save(tmp_path / "my agent", run)
    return tmp_path / "my agent"


def test_five_trips_through_a_relative_path_change_nothing(run, tmp_path, monkeypatch, key):
    monkeypatch.chdir(tmp_path)
    loaded = run
    for _ in range(5):
        jrl.save("agent", loaded)
        loaded = jrl.load("agent")
    assert_same(loaded, run)
    assert (loaded.algo, loaded.algo.num_envs, loaded.steps) == (run.algo, 4, 600)
    assert len(list(tmp_path.glob("agent/*"))) == 2
    assert_same(jrl.evaluate(loaded, key=key), jrl.evaluate(run, key=key))


def test_replay_is_stored_as_transitions_oldest_first(tmp_path):
    jrl.save(
        tmp_path, jrl.train(small_dqn(), jrl.make(Counting(), max_steps_in_episode=999), **SHORT)
    )
    arrays = archive.read_arrays(tmp_path, archive.read_manifest(tmp_path))
    np.testing.assert_array_equal(arrays["replay/steps/obs"][:, 0, 0], np.arange(150 - 128, 150))
    assert arrays["replay/cursor"] == 150 - 128


def test_a_continued_run_holds_its_schedules_and_refills_a_missing_replay(run):
    longer = jrl.resume(run.replace(replay=None), steps=128, evaluations=4)
    assert longer.history["step"].tolist() == [152, 300, 452, 600, 632, 664, 696, 728]
    assert np.isnan(longer.history["loss"][4:]).tolist() == [True, True, False, False]
    assert longer.algo.epsilon(longer.state) == pytest.approx(0.05)
    # Random play would take both actions equally, whatever the policy says.
    steps = jax.tree.map(
        lambda x: x[:16].reshape(64, *x.shape[2:]), longer.replay.contents()["steps"]
    )
    assert (run.algo.act(run.key, run.state, steps.obs).action == steps.action).mean() > 0.9
    assert longer.steps == int(longer.state.clock) == 728


def test_the_policy_alone_is_small_and_plays_the_same(run, path, tmp_path, key):
    jrl.save(tmp_path / "policy", run, policy_only=True)
    policy = jrl.load(tmp_path / "policy")
    assert_same(jrl.evaluate(policy, key=key), jrl.evaluate(run, key=key))
    sizes = [
        sum(f.stat().st_size for f in folder.glob("*/**/d/*"))
        for folder in (tmp_path / "policy", path)
    ]
    assert sizes[0] < sizes[1] / 2
    with pytest.raises(ValueError, match="policy_only"):
        jrl.resume(policy, steps=100)


def test_stacked_runs_keep_their_own_settings(run, tmp_path):
    other = run.replace(algo=run.algo.replace(gamma=0.5), env=run.env.replace(gravity=3.0))
    runs = jax.tree.map(lambda *x: jax.numpy.stack(x), run, other)
    jrl.save(tmp_path, runs)
    assert_same(jrl.load(tmp_path), runs)


@pytest.mark.filterwarnings("error:The run was saved")
def test_a_users_own_objects_are_asked_for_by_name(tmp_path):
    own = {"encoder": nn.Dense(3), "optimizer": optax.adam(0.1)}
    run = jrl.train(small_dqn(**own, learning_rate=None), jrl.make(Endless(), reward=7.0), **SHORT)
    jrl.save(tmp_path, run)
    with pytest.raises(ValueError, match=r"Pass optimizer=\.\.\., encoder=\.\.\., env=\.\.\."):
        jrl.load(tmp_path)
    assert_same(jrl.load(tmp_path, **own, env=Endless()), run)
    with pytest.raises(ValueError, match="another optimizer"):
        jrl.load(tmp_path, **own | {"optimizer": optax.adam(0.2)}, env=Endless())
    with pytest.raises(ValueError, match="features is 3 there and 5 here"):
        jrl.load(tmp_path, **own | {"encoder": nn.Dense(5)}, env=Endless())


def test_loading_changes_no_setting(run, path):
    assert jrl.load(path, encoder=TINY, gamma=0.9).algo == run.algo
    with pytest.raises(ValueError, match=r"saved with gamma=0\.9"):
        jrl.load(path, gamma=0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"buffer_size": 64}, r"replay/data/row as uint32\[128, 4, 12\].*replay=None"),
        ({"n_step": 2}, "replay/window as 1, but its settings need 2"),
        ({"prioritized_replay": True}, "as nothing"),
        ({"num_envs": 2}, "num_envs, the networks"),
        ({"dueling": True}, "num_envs, the networks"),
    ],
)
def test_settings_that_a_runs_arrays_do_not_fit_neither_train_nor_save(run, path, change, message):
    changed, before = run.replace(algo=run.algo.replace(**change)), sorted(path.rglob("*"))
    with pytest.raises(ValueError, match=message):
        jrl.resume(changed, steps=100)
    with pytest.raises(ValueError, match=message):
        jrl.save(path, changed)
    assert sorted(path.rglob("*")) == before


def test_weights_that_were_set_from_numpy_float64_are_saved_as_float32(run, path):
    learner = run.state.learner
    wide = learner.replace(params=jax.tree.map(np.float64, learner.params))
    jrl.save(path, run.replace(state=run.state.replace(learner=wide)))
    assert_same(jrl.load(path), run)


def test_a_run_pickles(run):
    assert_same(pickle.loads(pickle.dumps(run)), run)


def test_a_wrong_dtype_names_both_sides(path):
    manifest = archive.read_manifest(path)
    arrays = archive.read_arrays(path, manifest)
    archive.write(path, manifest, arrays | {"replay/size": np.array(3, np.float32)})
    with pytest.raises(ValueError, match=r"replay/size as float32\[\], but .* need int32\[\]"):
        jrl.load(path)


@pytest.mark.parametrize(
    "algo",
    [
        jrl.DQN(
            optimizer=partial(optax.adamw, b1=0.8), target_update_interval=9, max_grad_norm=np.inf
        ),
        jrl.Rainbow(encoder=RecurrentEncoderConfig(tokenizer_config=TINY), head_dims=[3]),
        jrl.PPO(encoder=FullyConnectedNetwork(fcnet_hiddens=[3], free_log_std=True)),
    ],
)
def test_built_in_settings_need_no_code(algo):
    env = jrl.make("Catch-bsuite", rows=7, max_steps_in_episode=3)
    again, env_again = rebuild(json.loads(json.dumps(describe(algo, env))), {})
    assert again == algo
    assert (env_again.spec.observation.shape, env_again.params) == ((7, 5), env.params)


def test_a_checkpoint_of_4_agents_does_not_load_into_a_team_of_6():
    with pytest.raises(ValueError, match=r"'agent': 4.*'agent': 6"):
        jrl.load(ROOT / "tests/data/format-1/maddpg", env=jrl.make("mpe/simple_spread", N=6))


def test_a_newer_format_names_both_versions(path, monkeypatch):
    with monkeypatch.context() as later_jrl:
        later_jrl.setattr(records, "FORMAT", 7)
        records.write(path / "manifest.json", records.read(path / "manifest.json"))
    with pytest.raises(ValueError, match=r"version 7.*version 1 to 3\. Upgrade"):
        jrl.load(path)


def test_one_flipped_bit_is_noticed(path):
    file = max(path.glob("*/**/d/*"), key=lambda file: file.stat().st_size)
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        jrl.load(path)


def test_a_full_disk_leaves_the_last_checkpoint_whole(run, path):
    before, limits = sorted(path.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6_000, limits[1]))
    try:
        with pytest.raises(OSError, match="Could not write"):
            jrl.save(path, run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert sorted(path.rglob("*")) == before
    assert_same(jrl.load(path), run)


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_of_other_files_is_left_alone(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="other than a checkpoint"):
        jrl.save(tmp_path, run)
    assert [path.name for path in tmp_path.iterdir()] == [name]
