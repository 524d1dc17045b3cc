import flax.linen as nn
import jax
import numpy as np
import pytest

import jrl
from jrl.experiments.running import placement, runner, scheduler
from jrl.experiments.running.batch import Batch
from jrl.testing import Endless, count_compilations
from tests.helpers import assert_same, small_dqn, sweep


def interrupt(monkeypatch, rounds=60, **options):
    """Stop a sweep, as Ctrl-C does, once a run has done `rounds` of its 100."""
    advance = Batch.advance

    def advance_or_stop(batch):
        if batch.rounds >= rounds:
            raise KeyboardInterrupt
        return advance(batch)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "CHECKPOINT_SECONDS", 0)
        patch.setattr(runner, "CHECKPOINT_SHARE", np.inf)
        patch.setattr(Batch, "advance", advance_or_stop)
        with pytest.raises(KeyboardInterrupt):
            sweep(**options)


def steps_redone(**options):
    steps = []
    return sweep(callback=lambda _, point: steps.append(point["step"]), **options), steps


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("on_disk", [False, True])
def test_after_ctrl_c_the_same_call_carries_on_exactly(tmp_path, monkeypatch, on_disk):
    options = {"seeds": [5], "directory": tmp_path if on_disk else None}
    unbroken, advance = sweep(seeds=[5]), Batch.advance

    def ctrl_c(labels, point):
        if point["step"] == 200:
            raise KeyboardInterrupt

    run, schedulers = scheduler._Scheduler.run, []
    with monkeypatch.context() as patch:
        patch.setattr(
            scheduler._Scheduler,
            "run",
            lambda self, *args: schedulers.append(self) or run(self, *args),
        )
        patch.setattr(
            Batch,
            "advance",
            lambda batch: (batch.rounds < 50 or schedulers[0]._stop.wait(60)) and advance(batch),
        )
        with pytest.raises(KeyboardInterrupt):
            sweep(**options, callback=ctrl_c)
    results, steps = steps_redone(**options)
    assert min(steps) >= 300
    assert_same(results.run(), unbroken.run())


def test_a_finished_sweep_does_no_work_takes_more_seeds_and_reopens(tmp_path):
    options = {"directory": tmp_path / "my runs", "grid": {"env_gravity": [9.8, 1.6], "tau": [0.5]}}
    first = sweep(seeds=2, **options)
    options["grid"] = dict(reversed(options["grid"].items()))
    with count_compilations() as compiled:
        again, steps = steps_redone(seeds=2, **options)
    assert (compiled, steps) == ([], [])
    assert again.history.broadcast_equals(first.history)
    _, steps = steps_redone(seeds=[1, 7], **options)
    assert len(steps) == 2 * 4
    reopened = jrl.load_results(options["directory"])
    assert reopened.history.seed.values.tolist() == [0, 1, 7]
    assert_same(reopened.run(seed=1, env_gravity=1.6), first.run(seed=1, env_gravity=1.6))


def test_an_unfinished_sweep_opens_as_far_as_it_came(tmp_path, monkeypatch):
    interrupt(monkeypatch, seeds=1, directory=tmp_path)
    results = jrl.load_results(tmp_path)
    assert results.history["eval_return"].notnull().values.tolist() == [[True, True, True, False]]
    assert results.summary()["seeds"].item() == 0
    assert results.run().steps == int(results.run().state.clock) == 300


@pytest.mark.parametrize("victim", ["manifest.json", "*/**/d/*"])
def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(tmp_path, monkeypatch, victim):
    interrupt(monkeypatch, seeds=1, directory=tmp_path)
    _, newest = sorted(tmp_path.glob("checkpoints/*"))
    next(newest.glob(victim)).write_bytes(b"{")
    with pytest.warns(UserWarning, match="damaged.*fall back"):
        results, steps = steps_redone(seeds=1, directory=tmp_path)
    assert steps == [300, 400]
    assert_same(results.run(), sweep(seeds=1).run())
    assert len(list(tmp_path.glob("checkpoints/[0-9]*"))) == 1


@pytest.mark.long
def test_a_sweep_begun_on_threads_resumes_in_a_vmap(tmp_path, monkeypatch):
    threaded = sweep()
    interrupt(monkeypatch, directory=tmp_path)
    monkeypatch.setattr(placement, "lanes", lambda *_: [placement.Lane(jax.devices()[0], 2)])
    results, steps = steps_redone(directory=tmp_path)
    assert len(steps) < 3 * 4
    np.testing.assert_allclose(results.history["loss"], threaded.history["loss"], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algo": small_dqn(gamma=0.5)}, "gamma is 0.9 there and 0.5 here"),
        ({"algo": small_dqn(encoder=nn.Dense(3))}, "encoder is"),
        ({"env": jrl.make("CartPole-v1", gravity=1)}, "env_gravity is 9.8 there and 1.0 here"),
        ({"steps": 800}, "steps is 400 there and 800 here"),
        ({"evaluations": 2}, "evaluations is 4 there and 2 here"),
        ({"grid": {"tau": [0.1]}}, "grid is"),
    ],
)
def test_other_settings_are_refused_and_the_directory_is_left_as_it_is(tmp_path, options, message):
    sweep(seeds=1, directory=tmp_path)
    before = files(tmp_path)
    with pytest.raises(ValueError, match=message):
        sweep(seeds=2, directory=tmp_path, **options)
    assert files(tmp_path) == before


def test_a_directory_that_a_live_sweep_is_writing_is_refused(tmp_path):
    def second_sweep(labels, point):
        with pytest.raises(ValueError, match="live sweep"):
            sweep(seeds=1, directory=tmp_path)
        refusals.append(point["step"])

    refusals = []
    sweep(seeds=1, directory=tmp_path, callback=second_sweep)
    assert len(refusals) == 4


def test_a_stop_in_the_middle_of_an_evaluation_loses_neither_the_run_nor_the_point(
    tmp_path, monkeypatch
):
    options = {"env": jrl.make(Endless(), max_steps_in_episode=1_500), "seeds": 1}
    # A moment is then one stretch of 1,000 steps, however fast the machine.
    monkeypatch.setattr("jrl.experiments.running.batch.MOMENT_SECONDS", 0)
    interrupt(monkeypatch, rounds=25, directory=tmp_path, **options)
    run = jrl.load_results(tmp_path, env=Endless()).run()
    assert (run.steps, len(run.history["step"])) == (100, 0)
    results, steps = steps_redone(directory=tmp_path, **options)
    assert steps == [100, 200, 300, 400]
    assert_same(results.run(), sweep(**options).run())
