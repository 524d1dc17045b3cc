"""Stored work beside code and settings that have changed since."""

import shutil

import flax.linen as nn
import gymnax
import jax
import numpy as np
import pytest
from gymnax.wrappers import LogWrapper

import jrl
from jrl.experiments.bookkeeping.fingerprints import fingerprint, first_edit
from jrl.experiments.planning.design import Design
from jrl.networks import MLPEncoderConfig
from jrl.storage.description import describe, difference
from jrl.storage.rebuilding import rebuild
from jrl.testing import Endless
from tests.helpers import small_dqn, sweep
from tests.storage import write_release


@pytest.fixture
def with_new_metric(monkeypatch):
    """DQN reports "answer" in place of "q". Compiled programs must not outlive that."""
    learn = jrl.DQN.learn

    def learn_and_report(self, key, state, batch):
        state, metrics = learn(self, key, state, batch)
        return state, {"loss": metrics["loss"], "answer": 42.0}

    monkeypatch.setattr(jrl.DQN, "learn", learn_and_report)
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.mark.filterwarnings("error")
@pytest.mark.long
def test_a_new_metric_is_nan_before_it_came_and_a_dropped_one_after(with_new_metric, tmp_path):
    directory = shutil.copytree(write_release.FOLDER / "unfinished-sweep", tmp_path / "sweep")
    run = jrl.load_results(directory).run(seed=1, gamma=0.5)
    history = jrl.resume(run, **write_release.MORE).history
    np.testing.assert_array_equal(history["answer"], [np.nan, np.nan, 42])
    assert np.isnan(history["q"]).tolist() == [False, False, True]
    answers = write_release.sweep("unfinished-sweep", directory=directory).history["answer"]
    np.testing.assert_array_equal(answers[0], [[np.nan] * 4, [np.nan, np.nan, 42, 42]])
    assert len(jrl.load_results(directory).run(seed=1, gamma=0.5).history["q"]) == 4


def later(base, **fields):
    """Return a class named "Mine" that has gained `fields`."""
    hints = {name: type(default) for name, default in fields.items()}
    return type("Mine", (base,), {"__annotations__": hints, **fields})


def module(**fields):
    return later(nn.Dense, **fields)


@pytest.mark.parametrize(
    "build",
    [
        lambda fields, values: later(jrl.DQN, **fields)(**values),
        lambda fields, values: jrl.DQN(encoder=later(MLPEncoderConfig, **fields)(**values)),
        lambda fields, values: jrl.DQN(encoder=module(**fields)(3, **values)),
        lambda fields, values: jrl.DQN(encoder=nn.Sequential([module(**fields)(3, **values)])),
    ],
    ids=["algorithm", "config", "module", "inner module"],
)
def test_a_new_field_matches_stored_work_only_at_its_default(build):
    env = jrl.make("CartPole-v1")
    stored = describe(build({}, {}), env)
    assert difference(stored, build({"scale": 1.0}, {}), env) is None
    assert "scale is 'left out' there and 100.0 here" in difference(
        stored, build({"scale": 1.0}, {"scale": 100.0}), env
    )


def test_a_new_field_of_a_built_in_encoder_or_an_env_matches_only_at_its_default():
    algo, env = small_dqn(), jrl.make("CartPole-v1")
    stored = describe(algo, env)
    del stored["settings"]["encoder"]["hidden_layer_use_bias"], stored["env_params"]["gravity"]
    assert difference(stored, algo, env) is None
    assert "env_gravity" in difference(stored, algo, env.replace(gravity=1))
    unbiased = algo.replace(encoder=algo.encoder.replace(hidden_layer_use_bias=False))
    assert "encoder.hidden_layer_use_bias" in difference(stored, unbiased, env)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("jax_enable_x64", True),
        ("jax_default_prng_impl", "rbg"),
        ("jax_threefry_partitionable", False),
    ],
)
def test_seeds_are_not_added_under_other_settings_of_jax(tmp_path, request, name, value):
    sweep(seeds=1, directory=tmp_path)
    before = getattr(jax.config, name)
    request.addfinalizer(lambda: jax.config.update(name, before))
    jax.config.update(name, value)
    with pytest.raises(ValueError, match=f"{name} is .* there and .* here"):
        sweep(seeds=2, directory=tmp_path)
    assert jrl.load_results(tmp_path).history.seed.values.tolist() == [0]


def test_a_sweep_of_format_1_is_not_finished_under_x64(tmp_path):
    directory = shutil.copytree(write_release.FOLDER / "unfinished-sweep", tmp_path / "sweep")
    with jax.enable_x64(), pytest.raises(ValueError, match="jax_enable_x64"):
        write_release.sweep("unfinished-sweep", directory=directory)


def wage():
    return 1.0


class Paid(Endless):
    def outcome(self, state, action):
        return wage(), False


def squashing(gain):
    class Squashing(nn.Module):
        def __call__(self, obs):
            return nn.tanh(gain * obs)

    return small_dqn(encoder=Squashing())


@pytest.mark.filterwarnings("error")
@pytest.mark.long
def test_adding_seeds_is_refused_for_edited_code_and_only_for_that(tmp_path, monkeypatch):
    def add_a_seed(gain):
        sweep(squashing(gain), Paid(), seeds=2, directory=tmp_path)

    sweep(squashing(1), Paid(), seeds=1, directory=tmp_path)
    with pytest.raises(ValueError, match="other code: the encoder reads another value of gain"):
        add_a_seed(gain=2)
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "wage", lambda: 2.0)
        with pytest.raises(
            ValueError, match="other code: the environment Paid gives other rewards"
        ):
            add_a_seed(gain=1)
    add_a_seed(gain=1)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"env": jrl.make(Endless(), reward=0.8)}, "env_reward is 7.0 there and 0.8 here"),
        ({"env": Paid()}, "another env"),
        ({"env": Endless(), "algo": small_dqn(gamma=0.5)}, "gamma is 0.9 there and 0.5 here"),
    ],
)
def test_loading_says_what_it_does_not_take_from_the_given_objects(own, message):
    stored = describe(small_dqn(), jrl.make(Endless(), reward=7))
    with pytest.warns(UserWarning, match=message):
        algo, env = rebuild(stored, own)
    assert (algo.gamma, env.params.reward) == (0.9, 7)


def test_loading_refuses_another_algorithm():
    stored = describe(small_dqn(), jrl.make("CartPole-v1"))
    with pytest.raises(ValueError, match="algo is 'DQN' there and 'Rainbow' here"):
        rebuild(stored, {"algo": jrl.Rainbow})


def test_an_edit_counts_behind_a_gymnax_wrapper_and_at_any_grid_point(monkeypatch, request):
    def design():
        return Design.create(small_dqn(), "Paid-v0", {"env_paid": [False, True]}, 1, 100, 1, 1)

    gymnax.register("Paid-v0", lambda paid=False: LogWrapper(Paid() if paid else Endless()))
    request.addfinalizer(lambda: gymnax.registered_envs.remove("Paid-v0"))
    before = fingerprint(design())
    assert first_edit(before, design()) is None
    monkeypatch.setitem(globals(), "wage", lambda: 2.0)
    assert first_edit(before, design())
