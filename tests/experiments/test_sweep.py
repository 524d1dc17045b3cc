import _thread
import pickle
import signal
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.experiments.bookkeeping.store import Store
from jrl.experiments.planning.design import Design
from jrl.experiments.running import placement, runner
from jrl.experiments.running.batch import Batch
from jrl.testing import Choice, count_compilations
from tests.helpers import assert_same, small_dqn, sweep


def test_results_are_labelled_and_lead_back_to_each_run():
    results = sweep(seeds=np.array([7, 3]))
    returns = results.history["eval_return"]
    assert returns.dims == ("seed", "step")
    assert returns.step.values.tolist() == [100, 200, 300, 400]
    np.testing.assert_array_equal(results.run(seed=3).history["eval_return"], returns.sel(seed=3))
    assert results.summary()["iqm"].item() == pytest.approx(returns[:, -1].mean().item())
    np.testing.assert_allclose(results.plot().lines[0].get_ydata()[1:], returns.mean("seed"))
    with pytest.raises(ValueError, match=r"\[7, 3\]"):
        results.run(seed=0)


@pytest.mark.cpu
def test_a_seed_does_not_depend_on_its_neighbours():
    assert_same(sweep(seeds=3).run(seed=2), sweep(seeds=[2]).run())


def test_a_seed_learns_what_train_learns_from_its_key():
    alone = jrl.train(small_dqn(), "CartPole-v1", key=jax.random.key(1), steps=400, evaluations=4)
    np.testing.assert_allclose(sweep().run(seed=1).history["loss"], alone.history["loss"], 1e-4)


def test_a_second_sweep_compiles_nothing():
    sweep()
    with count_compilations() as compiled:
        sweep(small_dqn(gamma=0.5), seeds=[4, 5], steps=800, evaluations=2)
    assert compiled == []


def test_the_accelerator_layout_runs_in_padded_waves_when_memory_is_short(monkeypatch):
    threaded = sweep(seeds=5)
    monkeypatch.setattr(placement, "vmaps", lambda device: True)
    monkeypatch.setattr(placement, "lanes", lambda *_: [placement.Lane(jax.devices()[0], 2)])
    waves = sweep(seeds=5)
    np.testing.assert_allclose(waves.history["loss"], threaded.history["loss"], rtol=1e-3)
    assert int(waves.run(seed=4).state.clock) == 400


@pytest.mark.parametrize(
    ("accelerator", "free", "widths"),
    [(False, 1000, [None] * 4), (False, 20, [None] * 2), (True, 1000, [9]), (True, 80, [5])],
)
def test_lanes_fill_the_hardware_within_its_memory(monkeypatch, accelerator, free, widths):
    monkeypatch.setattr(placement, "vmaps", lambda device: accelerator)
    monkeypatch.setattr(placement, "free_bytes", lambda device: free)
    monkeypatch.setattr(placement, "cores", lambda: 4)
    assert [lane.width for lane in placement.lanes(runs=9, run_bytes=10)] == widths


@pytest.mark.long
def test_a_wave_narrows_when_the_compiled_program_needs_more_than_was_guessed(monkeypatch):
    monkeypatch.setattr(placement, "vmaps", lambda device: True)
    for module in placement, runner:
        monkeypatch.setattr(module, "free_bytes", lambda device: 10**7)
    peaks = iter([2 * 10**7, 8 * 10**6])
    monkeypatch.setattr(runner.Program, "peak_bytes", lambda self: next(peaks))
    design = Design.create(small_dqn(), "CartPole-v1", None, 5, 400, 4, 32)
    ((lane, _),) = runner.Runner(design.runs(), design, Store()).compile([], lambda: None)
    assert lane.width == 2


def test_a_run_too_big_for_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"One run needs [\d,.]+ GB .* buffer_size"):
        sweep(small_dqn(buffer_size=2e9), "Breakout-MinAtar")


class Poisoned(Choice):
    """An episode pays infinity once in 1,500, so that only some seeds meet it."""

    def step_env(self, key, state, action, params):
        obs, state, reward, *rest = super().step_env(key, state, action, params)
        return obs, state, jnp.where(jax.random.uniform(key) < 1 / 1500, jnp.inf, reward), *rest


def test_a_seed_that_diverges_is_named_and_the_others_finish():
    with pytest.warns(RuntimeWarning, match="NaN or infinity with seed="):
        results = sweep(env=Poisoned(), seeds=12, steps=800)
    met = np.isinf(results.history["train_return"] + results.history["eval_return"]).any("step")
    names = [f"seed={seed}" for seed in np.flatnonzero(met)]
    assert 0 < len(names) < 12
    row = results.summary().iloc[0]
    assert (row["diverged"], row["seeds"]) == (", ".join(names), 12)
    assert ((results.scores()[:, -1] < 1) == met).all()


def test_ctrl_c_stops_every_worker(monkeypatch, request):
    # A shell's background job starts with SIGINT ignored, and this sweep would then never end.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    advance, workers, once = Batch.advance, set(), threading.Semaphore()

    def interrupt(batch):
        workers.add(threading.current_thread())
        if batch.rounds > 100 and once.acquire(blocking=False):
            _thread.interrupt_main()
        return advance(batch)

    monkeypatch.setattr(Batch, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep(steps=8e9)
    for worker in workers:
        worker.join(timeout=60)
        assert not worker.is_alive()


def test_a_sweep_too_short_to_learn_says_so():
    with pytest.warns(RuntimeWarning, match="ended before its first update"):
        sweep(steps=64)


def test_results_pickle_with_or_without_a_directory(tmp_path):
    for results in sweep(), sweep(directory=tmp_path), jrl.load_results(tmp_path):
        assert_same(pickle.loads(pickle.dumps(results)).run(seed=1), results.run(seed=1))


def test_a_screen_gets_a_bar_that_counts_every_transition(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    sweep(progress=True)
    assert "\rDQN on CartPole-v1: 100%" in (shown := capsys.readouterr().err)
    assert "1.20k/1.20k" in shown


@pytest.mark.cpu
def test_a_log_file_gets_a_line_with_the_returns_of_each_evaluation(capsys):
    returns = sweep(progress=True).history["eval_return"]
    text = capsys.readouterr().err
    assert (text.count("\n"), text.count("\r")) == (1 + 3 * 4, 0)
    assert f"seed=2 at step 400: eval_return {returns[2, -1].item():.4g}, train_return" in text
    sweep(progress="False")
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("seeds", "message"),
    [(0, "at least 1"), ([], "empty"), ([1, 1], "1 more than once"), ([-1], "at least 0"),
     ([2**32], "below 2"), (1e9, "the limit is"), (2.5, "whole number")],
)  # fmt: skip
def test_bad_seeds_are_refused(seeds, message):
    with pytest.raises(ValueError, match=message):
        sweep(seeds=seeds)


def test_a_callback_gets_each_evaluation_on_the_calling_thread():
    calls = []
    results = sweep(callback=lambda *args: calls.append((threading.current_thread(), *args)))
    assert {thread for thread, _, _ in calls} == {threading.current_thread()}
    seen = {(labels["seed"], point["step"]): point["eval_return"] for _, labels, point in calls}
    assert seen == results.history["eval_return"].to_series().to_dict()
