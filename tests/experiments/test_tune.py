import numpy as np
import optuna
import pytest
import scipy

import jrl
from jrl.algorithms import ALGORITHMS
from jrl.experiments.planning.changes import is_traced_float
from jrl.experiments.planning.space import usual_space
from jrl.experiments.planning.verdict import Verdict
from jrl.experiments.running.batch import Batch
from jrl.experiments.statistics import chance_of_higher_iqm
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
        tuned = tune(
            Scripted(rate=1e-4),
            trials=4,
            callback=lambda labels, point: points.append(labels | point),
        )
    assert "jit(advance)" not in compiled
    assert tuned.trials["rate"][0] == 1e-4
    trials = tuned.trials.sort_values("rate")
    assert trials["state"].tolist() == ["complete", "stopped", "complete", "complete"]
    np.testing.assert_allclose(trials["score"], trials["rate"] * [8, 2, 8, 8], 1e-5)
    assert {point["span"] for point in points} == {80}
    assert tuned.algo == Scripted(rate=trials["rate"].max())
    assert tuned.results.history.seed.values.tolist() == [1, 2]


def test_a_count_of_fresh_seeds_may_be_an_array_without_axes():
    assert tune(trials=2, fresh_seeds=np.array(2)).results.history.seed.values.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("tasks", "is_stored"),
    [(1, False), *(pytest.param(*x, marks=pytest.mark.long) for x in [(1, 1), (2, 0), (2, 1)])],
)
def test_a_gain_in_doubt_gets_more_fresh_seeds_and_none_trains_twice(tasks, is_stored, tmp_path):
    def search(callback):
        options = {"space": {"rate": [0.02]}, "trials": 2, "fresh_seeds": None, "stop_early": False}
        options |= {"directory": tmp_path if is_stored else None, "callback": callback}
        return tune(Scripted(noise=0.25), dict.fromkeys("ab"[:tasks], Dial()), **options)

    ends = []
    tuned = search(lambda labels, point: ends.append("trial" not in labels and point["step"] == 80))
    # The gain is 0.08, which is less than two standard errors even at 64 seeds.
    assert sum(ends) == 2 * 64 * tasks
    assert "64 seeds" in repr(tuned)
    if is_stored:
        assert search(pytest.fail).chance == tuned.chance


@pytest.mark.parametrize(
    "space", [{"rate": [0.05]}, {"rate": [0.001]}, {"turn": [1e8]}], ids=["gain", "loss", "tie"]
)
def test_a_clear_outcome_gets_no_more_fresh_seeds(space):
    tuned = tune(space=space, trials=2, fresh_seeds=None, stop_early=False)
    assert tuned.results.history.seed.values.tolist() == list(range(1, 17))


def test_looking_again_lets_few_more_winners_pass_that_are_no_better():
    def passes(winner, start):
        verdicts = [Verdict.of(winner[:n], start[:n], 0, 0) for n in (16, 32, 64)]
        return next((x for x in verdicts if not x.is_in_doubt), verdicts[-1]).improved

    scores = np.random.default_rng(0).normal(size=(1_000, 2, 64))
    assert np.mean([passes(*each) for each in scores]) == pytest.approx(0.1, abs=0.025)


def test_the_search_climbs_to_the_best_settings():
    space = {"turn": optuna.distributions.FloatDistribution(0, 80), "rate": [-0.1, 0.01, 0.1]}
    tuned = tune(space=space, trials=32, stop_early=False)
    assert tuned.results.summary()["iqm"].item() == pytest.approx(0.8, abs=0.21)
    assert tuned.trials["score"][-12:].mean() > tuned.trials["score"][:4].mean() + 0.1


def test_under_pure_noise_the_reported_score_is_no_better_than_average():
    space = {"rate": {"low": 1e-7, "high": 1e-6}}
    tuned = tune(Scripted(noise=0.2), space=space, trials=64, batch=32, finalists=1, fresh_seeds=64)
    assert tuned.trials["score"].max() > 0.3
    assert abs(tuned.fresh["winner"].summary()["iqm"].item()) < 0.08


def test_a_winner_that_is_no_better_than_the_start_is_not_returned():
    tuned = tune(Scripted(rate=0.2, noise=0.01), fresh_seeds=4, stop_early=False)
    assert (tuned.algo, tuned.settings) == (Scripted(rate=0.2, noise=0.01), {"rate": 0.2})
    assert tuned.winner.rate <= 0.1
    assert tuned.chance < 0.05
    assert not tuned.improved
    assert tuned.results is tuned.fresh["start"]
    assert "not shown to be, and `algo` is the start" in repr(tuned)
    assert "One fresh seed cannot show" in repr(tune(fresh_seeds=1))


def test_more_seeds_for_the_finalists_overrule_a_lucky_first_one():
    seen, space = [], {"rate": {"low": 0.01, "high": 0.05}}
    options = {"space": space, "sampler": "random", "stop_early": False, "trials": 17}
    lucky = tune(Scripted(noise=0.15), finalists=1, **options)
    tuned = tune(
        Scripted(noise=0.15), finalists=16, callback=lambda x, _: seen.append(x), **options
    )
    assert tuned.winner.rate > max(lucky.winner.rate, 0.04)
    runs = {(x["trial"], x["seed"]) for x in seen if "trial" in x}
    assert len(runs) == 17 + 3 * (16 + 8 + 4 + 2)
    assert not {seed for _, seed in runs} & {1, 2}


def test_the_chance_of_being_better_is_yuens():
    ours, theirs = np.random.default_rng(0).normal([[0.5], [0]], [[1], [3]], (2, 9))
    test = scipy.stats.ttest_ind(ours, theirs[:8], equal_var=False, trim=0.25, alternative="less")
    assert chance_of_higher_iqm(ours, theirs[:8]) == pytest.approx(test.pvalue)
    assert chance_of_higher_iqm([1, 1], [1, 1]) == 0.5


@pytest.mark.parametrize("cls", ALGORITHMS.values(), ids=ALGORITHMS)
def test_each_algorithm_has_a_valid_space_of_floats_around_its_settings(cls):
    algo, space = cls(), usual_space(cls())
    assert any("learning_rate" in name for name in space)
    for name, ends in space.items():
        assert is_traced_float(algo, name)
        assert ends["low"] < getattr(algo, name) < ends["high"]
    for end in "low", "high":
        algo.replace(**{name: ends[end] for name, ends in space.items()})


def test_in_its_own_space_a_rate_or_a_shares_odds_move_fourfold():
    space = usual_space(jrl.DQN(gamma=0.8, target_update_interval=10, noisy=True))
    assert space.keys() == {"learning_rate", "gamma", "exploration_fraction"}
    assert space["learning_rate"] == {"low": 2.5e-4, "high": 4e-3, "log": True}
    assert [space["gamma"]["low"], space["gamma"]["high"]] == pytest.approx([0.5, 16 / 17])
    assert list(tune(space=None).trials)[:1] == ["gamma"]


def test_a_diverged_trial_is_bad_and_the_search_goes_on():
    tuned = tune(Scripted(rate=1e-4, limit=0.01))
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


def test_a_pairing_that_is_invalid_costs_only_its_trial():
    space = {"batch_size": [5, 20], "n_steps": [10, 20]}
    with pytest.warns(UserWarning, match="counts as bad, since batch_size 20 is larger"):
        tuned = tune(space=space, sampler=optuna.samplers.GridSampler(space), trials=5, finalists=1)
    trials = tuned.trials
    assert trials[trials["state"] == "invalid"][list(space)].values.tolist() == [[20, 10]]
    assert len(tuned.plot_effects().axes) == 2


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
    tuned = tune(space=space, sampler=optuna.samplers.GridSampler(space), trials=5, batch=2)
    assert sorted(tuned.trials["rate"][1:]) == space["rate"]


def test_the_lowest_can_be_sought():
    tuned = tune(metric="-eval_return")
    assert tuned.algo.rate == tuned.trials["rate"].min()
    assert tuned.trials["score"].min() > 0


@pytest.mark.long
def test_an_interrupted_search_ends_as_an_unbroken_one_and_takes_more_trials(tmp_path, monkeypatch):
    advance, seen = Batch.advance, []
    options = {
        "directory": tmp_path,
        "callback": lambda x, _: seen.append(x.get("trial") if x["seed"] == 0 else None),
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
    assert not list(tmp_path.glob("[br]*"))
    with pytest.raises(ValueError, match=r"space\.rate\.high is 0\.1 there and 0\.2 here"):
        tune(**options, space={"rate": RATE["rate"] | {"high": 0.2}})


def test_whole_numbers_and_an_encoders_fields_are_searched(monkeypatch):
    def stop(search, batch, *_):
        raise StopIteration([search.algorithm(trial)["CartPole-v1"] for trial in batch[1:]])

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
            {"space": {"batch_size": [400, 512], "buffer_size": [256, 300]}},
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
