"""Failed seeds count, and nothing that was trained or written is lost."""

import errno
import os
import shutil
import subprocess
import sys
import types

import jax
import numpy as np
import optuna
import pytest

import jrl
from jrl.cli import main
from jrl.experiments import plots
from jrl.experiments.bookkeeping.store import Progress, Store
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import Outline
from jrl.experiments.planning.search import COMPLETE, DIVERGED, STOPPED, Sampler, Trial
from jrl.experiments.planning.space import Range
from jrl.experiments.reporting import loggers
from jrl.experiments.reporting.progress import Lines
from jrl.experiments.reporting.rendering import Episode
from jrl.experiments.reporting.results import Results
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.experiments.test_trials_and_best import records

OPTIONS = QUIET | {"seeds": 2, "evaluations": 4}


def results_of(*runs, grid=None):
    """Return a sweep of three seeds, from each run's returns. One that ends as None diverged."""
    outline = Outline("A", "Env", grid or {}, grid or {}, [0, 1, 2], 20, [[10, 20]])
    histories = (
        {"eval_return": [first, last or 99], "diverged": [False, last is None]}
        for first, last in runs
    )
    progress = {divmod(n, 3): Progress(20, True, x) for n, x in enumerate(histories)}
    return Results(outline, progress, Store(), None, None)


def test_a_failed_seed_scores_the_worst_evaluation_from_then_on():
    results = results_of((2, 10), (3, 12), (4, None))
    assert results.scores().values.tolist() == [[2, 10], [3, 12], [4, 2]]
    assert results.summary().iloc[0][["iqm", "seeds", "diverged"]].tolist() == [8, 3, "seed=2"]
    assert results.plot().lines[0].get_ydata().tolist() == [3, 8]
    assert results.scores("-eval_return")[2, 1] == 12


@pytest.mark.parametrize(("axis", "iqm"), [("gamma", 7), ("env_reward", 10)])
def test_the_worst_is_that_of_all_points_with_the_same_env(axis, iqm):
    runs = [(1, 1)] * 3 + [(10, 10), (10, 10), (10, None)]
    line = plots.sensitivity(results_of(*runs, grid={axis: [0.1, 1.0]}), axis).lines[0]
    assert line.get_ydata().tolist() == [1, iqm]


@pytest.mark.filterwarnings("ignore:.*met NaN")
def test_a_sweep_counts_a_failure_as_compare_does_and_so_does_its_directory(tmp_path):
    options = OPTIONS | {"evaluations": 1}
    results = jrl.sweep(Scripted(limit=0), Dial(), directory=tmp_path, **options)
    study = jrl.compare([Scripted(limit=0)], Dial(), **options)
    chance = jrl.evaluate("random", key=jax.random.key(0), env=Dial(), episodes=256).mean()
    for each in results, jrl.load_results(tmp_path), study["Scripted", "Dial"]:
        assert each.summary()["iqm"].item() == pytest.approx(chance)
    assert study.by_task()["iqm"].item() == pytest.approx(chance)


def test_a_progress_line_counts_a_failure(capsys):
    meter = Lines("A", 2, 0, 10)
    for step, returns in enumerate([(2, 4), (10, 50)]):
        points = [{"step": step, "eval_return": x, "diverged": x == 50} for x in returns]
        meter.update(1, "A", None, dict(enumerate(points)))
    assert capsys.readouterr().err.endswith("eval_return 6, 1 diverged\n")


def test_a_directory_shows_every_comparison_that_was_made_in_it(tmp_path):
    one, ten = {"One": Dial()}, {"Ten": jrl.make(Dial(), reward=10)}
    options = OPTIONS | {"directory": tmp_path}
    jrl.compare({"Slow": Scripted(rate=0.025)}, one, **options)
    jrl.compare({"Fast": Scripted(rate=0.1)}, ten, **options | {"seeds": [5, 6]})
    study = jrl.load_study(tmp_path)
    assert study.by_task()["iqm"].to_dict() == pytest.approx(
        {("One", "Slow"): 0.2, ("Ten", "Fast"): 8}
    )
    assert "| Ten |  | 8.00 [8.00, 8.00] |" in study.to_markdown()
    assert len(study.plot().axes) == 2
    assert len(study.to_csv().splitlines()) == 3
    with pytest.raises(ValueError, match="No task has runs of every algorithm"):
        study.summary()
    with pytest.raises(ValueError, match="another task called 'One': env_reward is 1"):
        jrl.compare({"Fast": Scripted(rate=0.1)}, {"One": ten["Ten"]}, **options)
    jrl.compare({"Fast": Scripted(rate=0.1)}, one, **options | {"steps": 40})
    study = jrl.load_study(tmp_path).scored_by(references={"One": (0, 1)})
    assert study.summary()["iqm"].tolist() == pytest.approx([0.2, 0.4])
    assert "| Steps on One | 80 | 40 |" in study.to_markdown()
    assert "| Normalised IQM on One |" in study.to_markdown()
    assert study.differences().loc[("rate", "One")].tolist() == [0.025, 0.1]


@pytest.fixture(scope="module")
def writers():
    study = jrl.compare([Scripted()], Dial(), **OPTIONS)
    results = study["Scripted", "Dial"]
    return {
        ".jax": lambda path: jrl.export(path, results.run(seed=0)),
        ".gif": Episode(np.zeros((2, 4, 4, 3), np.uint8)).save,
        ".csv": results.to_csv,
        ".CSV": study.to_csv,
        ".nc": results.to_netcdf,
        ".tex": study.to_latex,
        ".md": study.to_markdown,
        ".svg": lambda path: results.plot().figure.savefig(path),
    }


@pytest.mark.parametrize("suffix", [".jax", ".gif", ".csv", ".CSV", ".nc", ".tex", ".md", ".svg"])
def test_a_file_is_whole_and_what_its_name_says(writers, suffix, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    for other in ".pt", ".avi", ".xlsx":
        with pytest.raises(ValueError, match=other[1:]):
            writers[suffix](tmp_path / f"a{other}")
    (path := tmp_path / f"a{suffix}").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        writers[suffix](path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


def returns_in(folder):
    events = (event for file in sorted(folder.iterdir()) for event in records(file))
    values = ((event.step, x) for event in events for x in event.summary.value)
    return [(step, round(x.simple_value, 3)) for step, x in values if x.tag == "eval_return"]


def entries(seeds):
    design = Design.create(Scripted(), Dial(), None, seeds, 80, 4, 1)
    return [loggers.Entry((), design, run) for run in design.runs()]


def log(logger, runs, steps=(20, 40, 60, 80)):
    for step in steps:
        for entry in runs:
            logger.log(entry, {"step": step, "eval_return": step / 100})
    logger.close()


def test_tensorboard_keeps_every_point_of_many_runs_and_of_a_second_sweep(tmp_path):
    whole, runs = [(20, 0.2), (40, 0.4), (60, 0.6), (80, 0.8)], entries(65)
    log(loggers.TensorBoard(tmp_path), runs)
    for steps in (20, 40), (60, 80):
        log(loggers.TensorBoard(tmp_path), runs[:1], steps)
    assert [returns_in(folder) for folder in tmp_path.iterdir()] == [whole] * 66
    assert len(list((tmp_path / "seed=0 (2)").iterdir())) == 2


def test_any_label_has_a_folder_of_its_own(tmp_path):
    labels = "a/b", "a_b", "..", "é" * 260 + "1", "é" * 260 + "2"
    (entry,) = entries(1)
    log(loggers.TensorBoard(tmp_path), [entry._replace(names=(x,)) for x in labels])
    assert len(list(tmp_path.glob("*/seed=0"))) == 5


def test_weights_and_biases_gets_every_point_once_under_the_right_id(tmp_path, monkeypatch):
    begun, steps = [], {}

    def init(**options):
        begun.append(options)
        own = steps.setdefault(options["id"], [])
        return types.SimpleNamespace(log=lambda _, step, commit: own.append(step), finish=int)

    monkeypatch.setitem(sys.modules, "wandb", types.SimpleNamespace(init=init))
    runs, folder = [x._replace(names=("long" * 50,)) for x in entries(66)], tmp_path / "sweep"
    log(loggers.WeightsAndBiases("paper", folder), runs)
    assert len(begun) == len({x["name"] for x in begun}) == 66
    assert max(len(x["group"]) for x in begun) <= 128
    shutil.rmtree(folder)
    for part in (20, 40), (60, 80):
        log(loggers.WeightsAndBiases("paper", folder), runs[:1], part)
    assert list(steps.values()) == [[20, 40, 60, 80]] * 67


def test_a_sampler_that_skips_pruned_trials_is_told_of_every_bad_one():
    seen = []

    class Listening(optuna.samplers.RandomSampler):
        def after_trial(self, study, trial, state, values):
            seen.append(values[0] if state == optuna.trial.TrialState.COMPLETE else None)

    sampler = Sampler(Listening(), 0, {"rate": Range(0.0, 1.0, False, None)}, 3)
    for outcomes in [(DIVERGED, np.nan)], [(STOPPED, 9), (COMPLETE, 5), (STOPPED, -1)]:
        pairs = zip(sampler.ask(len(outcomes)), outcomes, strict=True)
        batch = [Trial(params, state, {"": [score]}) for params, (state, score) in pairs]
        sampler.tell(batch, lambda trial, index: trial.scores[""][index])
    assert seen == [-2, 5, 5, -1]


def test_a_zero_sum_return_ranks_nothing(key):
    algo, space = jrl.IPPO(), {"gamma": {"low": 0.9, "high": 0.99}}
    calls = (
        lambda: jrl.tune(algo, "kuhn_poker", space=space, steps=100),
        lambda: jrl.compare([algo], "kuhn_poker", steps=100, metric="-train_return"),
        lambda: jrl.sweep(algo, "kuhn_poker", steps=100, keep_best=True),
        lambda: jax.jit(lambda x: jrl.evolve(algo, "kuhn_poker", key=x, space=space, steps=1e6))(
            key
        ),
    )
    for call in calls:
        with pytest.raises(ValueError, match="eval_return_first or eval_return_second"):
            call()


def test_a_tie_is_no_win():
    options = QUIET | {"trials": 3, "seeds": 1, "fresh_seeds": 1}
    tuned = jrl.tune(Scripted(), Dial(), space={"limit": {"low": 1, "high": 2}}, **options)
    assert "is the first of 2 that tied" in repr(tuned)


@pytest.mark.parametrize("settings", ["", '[algorithms]\nA = { algorithm = "dqn", tau = 0.5 }'])
def test_the_command_compares_for_the_presets_steps(settings, tmp_path, monkeypatch):
    def stop(parts, *_):
        pytest.fail(str([part.design.outline.steps for part in parts]))

    monkeypatch.setattr("jrl.experiments.comparing.conduct", stop)
    (file := tmp_path / "a.toml").write_text(settings)
    with pytest.raises(pytest.fail.Exception, match=r"\[50000\]"):
        main(["compare", *["dqn"] * (not settings), "CartPole-v1", "--settings", str(file)])


@pytest.mark.long
def test_the_cache_of_programs_stays_within_its_bound(tmp_path):
    with (tmp_path / "old-cache").open("wb") as old:
        old.truncate(600_000_000)
    code = "import sys, jax, jrl; jrl.keep_compiled(sys.argv[1]); jax.jit(lambda x: x + 1)(1)"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    sizes = [program.stat().st_size for program in tmp_path.glob("*-cache")]
    assert 0 < sum(sizes) < 1_000_000
