import csv
import functools
import gc

import jax
import numpy as np
import optax
import pytest
import xarray as xr

import jrl
from jrl.experiments import plots
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.labels import find_label
from jrl.experiments.running import program
from jrl.testing import Endless, count_compilations
from tests.helpers import TINY, assert_same, small_dqn, sweep


def plan(grid, env="CartPole-v1"):
    return Design.create(small_dqn(), env, grid, seeds=1, steps=400, evaluations=4, episodes=1)


@pytest.mark.cpu
def test_float_axes_share_one_compilation_and_label_the_results():
    sweep()
    grid = {"Learning_Rate": np.array([1e-2, 1e-3]), "env_gravity": ["9.8", 1.6, 30]}
    with count_compilations() as compiled:
        results = sweep(grid=grid, seeds=2)
    assert compiled == []
    returns = results.history["eval_return"]
    assert returns.sizes == {"learning_rate": 2, "env_gravity": 3, "seed": 2, "step": 4}
    alone = sweep(small_dqn(learning_rate=1e-3), jrl.make("CartPole-v1", gravity=1.6), seeds=[1])
    at = {"learning_rate": 1e-3, "env_gravity": 1.6}
    assert_same(results.run(seed=1, learning_rate=np.float32(1e-3), env_gravity=1.6), alone.run())
    assert_same(results.history["loss"].sel(at).values[1], alone.history["loss"].values[0])
    assert results.summary().loc[(1e-3, 1.6), "iqm"] == returns.sel(at)[:, -1].mean()
    assert len(results.plot().lines) == 6
    line = plots.sensitivity(results, "env_gravity").lines[1]
    assert (line.get_label(), line.get_xdata()[0]) == ("learning rate = 0.001", 1.6)
    assert line.get_ydata()[0] == returns.sel(at)[:, -1].mean()
    with pytest.raises(ValueError, match=r"Choose env_gravity from \[9.8, 1.6, 30.0\]"):
        results.run(seed=1, learning_rate=1e-3)


@pytest.mark.long
def test_a_static_axis_compiles_once_for_each_value_and_keeps_true_counts():
    with count_compilations() as compiled:
        grid = {"num_envs": [4, "7"], "env_reward": [1, 2]}
        results = sweep(small_dqn(batch_size=9), Endless(), grid=grid, seeds=2)
    assert compiled.count("jit(advance)") == 2
    assert results.history.step.values.tolist() == [100, 200, 300, 400]
    assert results.history.transitions.sel(num_envs=7)[0].values.tolist() == [105, 203, 308, 406]
    assert results.summary()["iqm"].tolist() == [5, 10, 5, 10]


@pytest.mark.long
def test_a_long_static_axis_does_not_pile_up_compiled_code(monkeypatch):
    monkeypatch.setattr(program, "_recent", functools.lru_cache(1)(program._recent.__wrapped__))
    live = []

    def count(labels, point):
        gc.collect()
        live.append(len(jax.devices()[0].client.live_executables()))

    options = {"seeds": 1, "evaluations": 1, "callback": count}
    sweep(small_dqn(), Endless(), grid={"batch_size": [5, 6, 7, 8]}, **options)
    # Two programs, of four executables each, may overlap at any count. A pile would add 8.
    assert live[-1] <= live[0] + 4


@pytest.mark.parametrize(
    ("grid", "labels"),
    [
        ({"optimizer": ["Adam", optax.sgd]}, ["adam", "sgd"]),
        ({"encoder.hidden_layer_dims": [[8], (8, 4)]}, ["(8,)", "(8, 4)"]),
        ({"encoder": [None, TINY]}, ["None", "MLPEncoderConfig(hidden_layer_dims=(16,))"]),
        ({"max_grad_norm": [None, 1]}, ["None", "1.0"]),
        ({"double": ["true", 0]}, [True, False]),
        ({"env_rows": [5, 6.0]}, [5, 6]),
    ],
)
def test_any_setting_can_be_an_axis(grid, labels):
    design = plan(grid, "Catch-bsuite")
    first, second = design.point(0), design.point(1)
    assert design.outline.grid == {next(iter(grid)): labels}
    assert first.algo != second.algo or first.env.spec.observation.shape == (5, 5)


def test_an_array_is_found_by_its_values_in_any_container():
    env = jrl.make(Endless(), Endless().default_params.replace(reward=np.ones(1, np.float32)))
    labels = plan({"env_reward": [[2], [0.1]]}, env).outline.grid["env_reward"]
    assert labels == ["(2,)", "(0.1,)"]
    for value in [0.1], (np.float32(0.1),), np.array([0.1]):
        assert find_label("env_reward", labels, value) == "(0.1,)"
    with pytest.raises(ValueError, match="reward must be an array like its default"):
        env.replace(reward=2)


def test_an_axis_that_changes_nothing_is_named():
    # CartPole reads only total_mass, which gymnax does not derive again.
    with pytest.warns(RuntimeWarning) as caught:
        sweep(grid={"env_masscart": [1, 100], "gamma": [0.5, 0.9]}, seeds=1)
    assert ["for every env_masscart" in str(each.message) for each in caught] == [True]


def test_labels_stay_text_in_plots_and_files(tmp_path):
    labels = ["=1+1", r"$\no$", 'é, "b"']
    results = sweep(
        grid={"gamma": dict(zip(labels, [0.1, 0.2, 0.3], strict=True))}, seeds=[2**32 - 1]
    )
    ax = plots.learning_curves({"_$^$": results})
    for each in ax, plots.sensitivity(results, "gamma"):
        each.figure.canvas.draw()
    assert ax.get_legend().get_texts()[0].get_text() == "_$^$, gamma = =1+1"
    results.to_csv(tmp_path / "new" / "a b.csv")
    rows = list(csv.DictReader((tmp_path / "new" / "a b.csv").read_text("utf-8").splitlines()))
    assert [row["gamma"] for row in rows[::4]] == ["'=1+1", *labels[1:]]
    assert float(rows[-1]["eval_return"]) == results.history["eval_return"][-1, 0, -1]
    results.to_netcdf(tmp_path / "a b.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a b.nc"), results.history)
    assert results.run(gamma="=1+1").algo.gamma == 0.1


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"gamma": []}, "gamma is empty"),
        ({"gama": [0.5]}, "Did you mean 'gamma'"),
        ({"gravity": [1]}, "Did you mean 'env_gravity'"),
        ({"gamma": 0.5}, "must be a list"),
        ({"gamma": [0.5, 1.5]}, "between 0 and 1"),
        ({"gamma": [0.5, "0.5"]}, "more than once"),
        ({"batch_size": [32, 9999]}, "larger than buffer_size"),
        ({"n_step": range(1, 2000), "train_freq": range(1, 2000)}, "the limit is"),
        ({"optimizer": [optax.adam(0.1)], "learning_rate": [0.1]}, "would be ignored"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(tmp_path, grid, message):
    with pytest.raises(ValueError, match=message):
        sweep(grid=grid, directory=tmp_path / "runs")
    assert not list(tmp_path.iterdir())


def test_each_point_has_the_time_limit_of_its_own_size_and_no_env_is_made_twice():
    design = plan(
        {"env_size": [6, 12], "double": [True, False], "gamma": [0.5, 1]}, "DeepSea-bsuite"
    )
    points = [(design.outline.labels(index), design.point(index)) for index in range(8)]
    for labels, (algo, env) in points:
        assert (env.params.max_steps_in_episode, algo.double, algo.gamma) == tuple(labels.values())
    assert len({id(point.env) for _, point in points}) == 2


@pytest.mark.filterwarnings("ignore:.*same history")
def test_close_values_are_told_apart_wherever_they_are_shown():
    results = sweep(grid={"gamma": [0.9999999, 0.99999999], "tau": [1 / 3]}, seeds=1)
    assert [line.get_label() for line in results.plot().lines] == [
        "gamma = 0.9999999, tau = 0.333333",
        "gamma = 0.99999999, tau = 0.333333",
    ]
    ticks = plots.sensitivity(results, "gamma").get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["0.9999999", "0.99999999"]
    assert {"0.9999999", "0.99999999"} <= set(repr(results).split())
