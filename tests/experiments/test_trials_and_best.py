"""A sweep's list of trials, its best policies and its logs."""

import jax
import numpy as np
import pytest

import jrl
from jrl.experiments.running import placement
from jrl.testing import count_compilations
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.experiments.test_resume import interrupt
from tests.helpers import assert_same, sweep


def scripted(algo=None, **options):
    return jrl.sweep(algo or Scripted(), Dial(), **QUIET | {"seeds": 2, "evaluations": 4} | options)


def test_a_list_of_trials_is_one_dimension_and_its_floats_share_a_program(tmp_path):
    scripted()
    trials = [{"Rate": "2e-2", "turn": 40}, {"rate": 0.05, "env_reward": 2}, {}]
    with count_compilations() as compiled:
        results = scripted(grid=trials, directory=tmp_path)
    assert "jit(advance)" not in compiled
    for each in results, jrl.load_results(tmp_path, algo=Scripted, env=Dial()):
        assert each.history["eval_return"].dims == ("trial", "seed", "step")
        summary = each.summary()
        np.testing.assert_allclose(summary["iqm"], [0, 0.8, 0.08], atol=1e-6)
        assert summary["rate"].tolist() == [0.02, 0.05, 0.01]
        assert each.run(seed=1, trial=1).env.params.reward == 2
    assert results.plot().lines[2].get_label() == "rate = 0.01, turn = 1e+09, reward = 1"
    with pytest.raises(ValueError, match=r"rate is 0\.02 there and 0\.03 here"):
        scripted(grid=[{"rate": 0.03, "turn": 40}, *trials[1:]], directory=tmp_path)


@pytest.mark.parametrize(
    ("trials", "message"),
    [([], "list of trials"), ([0.9], "list of trials"), ([{}, {"gamma": 2}], "Trial 1: gamma")],
)
def test_bad_trials_are_refused(trials, message):
    with pytest.raises(ValueError, match=message):
        scripted(grid=trials)


@pytest.mark.parametrize("width", [None, 2])
def test_the_best_policy_is_that_of_the_best_evaluation(width, key, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "lanes", lambda *_: [placement.Lane(jax.devices()[0], width)])
    results = scripted(grid={"turn": [40, 60]}, seeds=1, keep_best=True, directory=tmp_path)
    for each in results, jrl.load_results(tmp_path, algo=Scripted, env=Dial()):
        for turn in 40, 60:
            best = each.best_run(turn=turn)
            assert (best.steps, best.history["step"][-1], int(best.state.clock)) == (turn,) * 3
            assert best.state.level == pytest.approx(turn / 1000)
    jrl.save(tmp_path / "best", best)
    loaded = jrl.load(tmp_path / "best", algo=Scripted, env=Dial())
    assert jrl.evaluate(loaded, key=key, episodes=1) == pytest.approx(0.06)


def test_the_best_may_be_the_lowest_and_never_has_diverged():
    assert scripted(Scripted(turn=60), keep_best="-EVAL_return").best_run(0).steps == 20
    with pytest.warns(RuntimeWarning, match="NaN"):
        results = scripted(Scripted(limit=0), keep_best=True)
    with pytest.raises(ValueError, match="no evaluation with a eval_return"):
        results.best_run(0)
    with pytest.raises(ValueError, match="keep_best=True"):
        scripted().best_run(0)
    with pytest.raises(ValueError, match="Did you mean 'eval_return'"):
        scripted(keep_best="eval_retrun")


@pytest.mark.long
def test_the_best_policy_outlives_an_interruption_and_is_exported(tmp_path, monkeypatch):
    options = {"seeds": 1, "keep_best": "-q"}
    interrupt(monkeypatch, directory=tmp_path, **options)
    best = sweep(directory=tmp_path, **options).best_run()
    assert best.steps == 100
    assert_same(best, sweep(**options).best_run())
    jrl.export(tmp_path / "policy.jax", best)
    policy = jax.export.deserialize((tmp_path / "policy.jax").read_bytes())
    obs = np.random.default_rng(0).normal(size=(32, 4)).astype(np.float32)
    assert_same(policy.call(obs), best.algo.act(best.key, best.state, obs).action)
    with pytest.raises(ValueError, match="keep_best is '-q' there"):
        sweep(directory=tmp_path, seeds=1)


def records(path):
    """Yield the events of a TensorBoard file: a length, its checksum, the event and its own."""
    from tensorboardX.proto.event_pb2 import Event

    data = path.read_bytes()
    while data:
        size = int.from_bytes(data[:8], "little")
        yield Event.FromString(data[12 : 12 + size])
        data = data[16 + size :]


def test_tensorboard_gets_a_run_for_each_seed_with_its_settings(tmp_path):
    scripted(grid={"rate": {"a/b": 0.01, "fast": 0.1}}, tensorboard=tmp_path / "my logs")
    runs = {x.parent.name: x for x in tmp_path.glob("my logs/*/*")}
    names = {name.partition(" ")[0] for name in runs}
    assert names == {f"rate={x},seed={seed}" for x in ("a_b", "fast") for seed in (0, 1)}
    values = [(x.step, v) for x in records(runs["rate=fast,seed=1"]) for v in x.summary.value]
    returns = {step: x.simple_value for step, x in values if x.tag == "eval_return"}
    assert returns == pytest.approx({20: 0.2, 40: 0.4, 60: 0.6, 80: 0.8})
    from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

    (start,) = (x.metadata.plugin_data.content for _, x in values if "session_start" in x.tag)
    settings = HParamsPluginData.FromString(start).session_start_info.hparams
    assert (settings["rate"].number_value, settings["seed"].number_value) == (0.1, 1)


@pytest.mark.long
def test_weights_and_biases_gets_a_run_for_each_seed_with_its_settings(tmp_path, monkeypatch):
    import wandb

    for name in "DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR":
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    finish, seen = wandb.Run.finish, {}

    def note(run):
        seen[run.name] = run.group, run.config["rate"], run.summary["eval_return"], run.offline
        finish(run)

    monkeypatch.setattr(wandb.Run, "finish", note)
    scripted(grid={"rate": [0.1]}, wandb={"project": "paper", "mode": "offline"})
    wandb.teardown()
    group = "Scripted on Dial rate=0.1"
    assert seen == {f"{group},seed={x}": (group, 0.1, pytest.approx(0.8), True) for x in (0, 1)}
    files = [path.read_bytes() for path in tmp_path.glob("wandb/offline-run-*/*.wandb")]
    assert [b"eval_return" in x for x in files] == [True, True]
