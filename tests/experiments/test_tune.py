import numpy as np
import optuna
import pytest

import jrl
from jrl.experiments.running.batch import Batch
from jrl.testing import count_compilations
from tests.experiments.scripted import QUIET, Dial, Scripted

RATE = {"rate": {"low": 1e-3, "high": 0.1, "log": True}}


def tune(algo=None, env=None, **options):
    options = (
        QUIET | {"space": RATE, "trials": 8, "batch": 4, "seeds": 1, "fresh_seeds": 2} | options
    )
    return jrl.tune(algo or Scripted(), env or Dial(), **options)


def test_weak_trials_stop_early_under_the_whole_runs_schedule_and_nothing_compiles_again():
    jrl.sweep(Scripted(), Dial(), seeds=1, **QUIET)
    points = []
    with count_compilations() as compiled:
        tuned = tune(trials=4, callback=lambda labels, point: points.append(labels | point))
    assert "jit(advance)" not in compiled
    trials = tuned.trials.sort_values("rate")
    assert trials["state"].tolist() == ["stopped"] * 3 + ["complete"]
    np.testing.assert_allclose(trials["score"], trials["rate"] * [2, 2, 4, 8], 1e-5)
    assert {point["span"] for point in points} == {80}
    assert tuned.algo == Scripted(rate=trials["rate"].max())
    assert tuned.results.history.seed.values.tolist() == [1, 2]


def test_the_search_climbs_to_the_best_settings():
    space = {"turn": optuna.distributions.FloatDistribution(0, 80), "rate": [-0.1, 0.01, 0.1]}
    tuned = tune(space=space, trials=32, stop_early=False)
    assert tuned.results.summary()["iqm"].item() == pytest.approx(0.8, abs=0.21)
    assert tuned.trials["score"][-12:].mean() > tuned.trials["score"][:4].mean() + 0.1


def test_under_pure_noise_the_reported_score_is_no_better_than_average():
    space = {"rate": {"low": 1e-7, "high": 1e-6}}
    tuned = tune(Scripted(noise=0.2), space=space, trials=64, batch=32, fresh_seeds=64)
    assert tuned.trials["score"].max() > 0.3
    assert abs(tuned.results.summary()["iqm"].item()) < 0.08


def test_a_diverged_trial_is_bad_and_the_search_goes_on():
    tuned = tune(Scripted(limit=0.01))
    wild = tuned.trials["rate"] > 0.01
    assert wild.any()
    assert ((tuned.trials["state"] == "diverged") == wild).all()
    assert tuned.algo.rate == tuned.trials["rate"][~wild].max()
    with pytest.raises(ValueError, match="All 8 trials diverged"):
        tune(Scripted(limit=0))


class Picky(Scripted):
    def validate(self):
        if isinstance(self.rate, float) and 0.002 < self.rate < 0.009:
            raise ValueError("rate is in the gap.")


def test_a_trial_that_is_invalid_between_the_corners_is_bad_too():
    with pytest.warns(UserWarning, match="counts as bad, since rate is in the gap"):
        trials = tune(Picky(), sampler="Random").trials
    assert ((trials["state"] == "invalid") == trials["rate"].between(0.002, 0.009)).all()


def test_several_tasks_count_alike_whatever_their_units():
    envs = {"Up": Dial(), "Down": jrl.make(Dial(), reward=-100)}
    options = {"space": {"rate": [-0.1, 0.1]}, "steps": {"Up": 80, "Down": 40}}
    tuned = tune(env=envs, references={"Up": (0, 1), "Down": (0, 100)}, **options)
    assert tuned.settings == {"rate": 0.1}
    assert tuned.trials["score"].max() == pytest.approx((0.8 - 0.4) / 2)
    assert tuned.results.by_task()["iqm"].tolist() == pytest.approx([0.8, -40])
    assert tune(env=envs, space=options["space"]).trials["score"].abs().max() < 0.2


def test_a_grid_sampler_is_given_the_choices_themselves():
    space = {"rate": [0.01, 0.02, 0.03, 0.04]}
    tuned = tune(space=space, sampler=optuna.samplers.GridSampler(space), trials=4, batch=2)
    assert sorted(tuned.trials["rate"]) == space["rate"]


def test_the_lowest_can_be_sought():
    tuned = tune(metric="-eval_return")
    assert tuned.algo.rate == tuned.trials["rate"].min()
    assert tuned.trials["score"].min() > 0


@pytest.mark.long
def test_an_interrupted_search_ends_as_an_unbroken_one_and_takes_more_trials(tmp_path, monkeypatch):
    advance, seen = Batch.advance, []
    options = {
        "directory": tmp_path,
        "callback": lambda labels, _: seen.append(labels.get("trial")),
    }

    def advance_or_stop(batch):
        if max(seen, default=0) >= 4 and batch.rounds == 2:
            raise KeyboardInterrupt
        return advance(batch)

    with monkeypatch.context() as patch:
        patch.setattr(Batch, "advance", advance_or_stop)
        with pytest.raises(KeyboardInterrupt):
            tune(**options)
    seen.clear()
    assert tune(**options).trials.equals(tune().trials)
    assert min(x for x in seen if x is not None) >= 4
    seen.clear()
    assert tune(**options, trials=12).trials.equals(tune(trials=12).trials)
    assert set(seen) - {None} == {8, 9, 10, 11}
    with pytest.raises(ValueError, match="sampler_seed is 0 there and 5 here"):
        tune(**options, trials=12, sampler_seed=5)
    assert not list(tmp_path.glob("batch*"))
    with pytest.raises(ValueError, match=r"space\.rate\.high is 0\.1 there and 0\.2 here"):
        tune(**options, space={"rate": RATE["rate"] | {"high": 0.2}})


def test_whole_numbers_and_an_encoders_fields_are_searched(monkeypatch):
    def stop(search, batch, *_):
        raise StopIteration([search.algorithm(trial)["CartPole-v1"] for trial in batch])

    monkeypatch.setattr("jrl.experiments.searching.Search._train", stop)
    space = {
        "N_step": {"low": "1", "HIGH": 5.0, "step": 2},
        "encoder.hidden_layer_dims": [[8], (4, 4)],
    }
    with pytest.raises(StopIteration) as made:
        tune(jrl.DQN(), "CartPole-v1", space=space, trials=16, batch=16)
    assert {algo.n_step for algo in made.value.value} == {1, 3, 5}
    assert {algo.encoder.hidden_layer_dims for algo in made.value.value} == {(8,), (4, 4)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {}}, "space must be like"),
        ({"space": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"space": {"gamma": 0.9}}, "needs a list of choices"),
        ({"space": {"gamma": [0.9, "0.90"]}}, "more than once"),
        ({"space": {"gamma": {"low": 0.9, "high": 1.1}}}, "between 0 and 1, not 1.1"),
        ({"space": {"gamma": {"low": 0.9, "high": 0.5}}}, "finite and rise"),
        ({"space": {"gamma": {"low": 0, "high": 1, "log": True}}}, "begin above 0"),
        ({"space": {"gamma": {"low": 0, "hihg": 1}}}, "Unknown key in the range"),
        ({"space": {"n_step": {"low": 1, "high": 2.5}}}, "whole number"),
        ({"space": {"loss": {"low": 0, "high": 1}}}, "no range"),
        (
            {"space": {"batch_size": [64, 512], "buffer_size": [256, 999]}},
            "larger than buffer_size",
        ),
        ({"space": {"encoder.hidden_layer_dims": [[10**6] * 2, [8]]}}, "of memory"),
        ({"space": {"n_step": range(1, 10**12)}}, "1,000 choices"),
        ({"space": {"gamma": {"min": 0.5, "max": 0.9}}}, "called low and high"),
        ({"fresh_seeds": 0}, "fresh_seeds must be at least 1"),
        ({"trials": 1e9}, "the limit is 10,000"),
        ({"fresh_seeds": [0, 1]}, "would not be fresh"),
        ({"sampler": "grid"}, "Unknown sampler"),
        ({"env": "Pendulum-v1"}, "needs discrete actions"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_trains(options, message, tmp_path):
    given = {"algo": jrl.DQN(), "env": "CartPole-v1", "space": {"tau": [0.1, 0.2]}} | options
    with count_compilations() as compiled, pytest.raises(ValueError, match=message):
        tune(**given, directory=tmp_path)
    assert "jit(start)" not in compiled
    assert not list(tmp_path.iterdir())
