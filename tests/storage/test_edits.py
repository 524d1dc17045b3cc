"""Results of different code never mix, and code that is the same is never refused."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import types

import gymnasium
import optuna
import pytest

import jrl
from jrl.cli import main
from jrl.experiments.bookkeeping.fingerprints import fingerprint, first_edit
from jrl.experiments.planning.design import Design
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.helpers import ROOT, small_dqn, small_on_policy
from tests.storage import own_code, own_hosts, write_release, write_release_0_2

SCRIPT = """
import time, gymnasium, numpy as np, optax, flax.linen as nn, jax.numpy as jnp
import jrl
from jrl.testing import Endless

WAGE, BONUS, GAIN = 1.0, 3.0, 1.0
config = {"size": 500}
options = {"seeds": 2, "limit": 1000}
log, made = [], 0

def bonus():
    return BONUS * 2

class Base(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-9, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        log.append(action)
        obs = np.float32([np.random.default_rng().normal()])
        return obs, WAGE + bonus() * (self.time == self.size), False, False, {}

class Shop(Base):
    def __init__(self, size):
        global made
        made += 1
        self.size, self.opened = size, time.time()
        self.side = int(np.random.default_rng().integers(2))

def thunk(run_name):
    def make():
        assert run_name
        return gymnasium.wrappers.TimeLimit(Shop(**config), options["limit"])
    return make

python_env = thunk(f"shop__{int(time.time())}")

class Paid(Endless):
    def outcome(self, state, action):
        return WAGE + bonus() * (state.time == 500), False

class Net(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.tanh(GAIN * nn.Dense(2)(obs))

def rate(count):
    return 0.125
"""
SAME = [
    ("class Base(gymnasium.Env):", 'class Base(gymnasium.Env):\n    """A shop."""\n'),
    ("    return BONUS", '    """Rare."""\n    # Twice.\n\n    return BONUS'),
    ('"seeds": 2', '"seeds": 3'),
    ("int(time.time())", "int(time.time()) + 60"),
    ("log, made = [], 0", "log, made = [1], 7"),
]
NUMBERS = itertools.count()


def script(*edits):
    """Return the script's variables, as if from another file each time."""
    text, module = SCRIPT, types.ModuleType(f"script{next(NUMBERS)}")
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    sys.modules[module.__name__] = module
    exec(compile(text, f"/home/{module.__name__}.py", "exec"), vars(module))
    return module


def design(env, algo=None):
    return Design.create(algo or small_dqn(), env, None, 1, 100, 1, 1)


def upgraded(stored):
    """Return a fingerprint as another version of JAX would have left it."""
    parts = {k: stored[k] | {"program": "other"} for k in ("env", "algorithm")}
    return parts | {"under": stored["under"] | {"program": "other"}}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("WAGE, BONUS, GAIN = 1.0", "WAGE, BONUS, GAIN = 7.0"), "gives other rewards"),
        (("1.0, 3.0", "1.0, 4.0"), "another value of BONUS"),
        (("BONUS * 2", "BONUS * 3"), "other code in bonus"),
        (("self.time == self.size", "self.time > self.size"), r"other code in Base.step"),
        (('"size": 500', '"size": 600'), "size"),
        (('"limit": 1000', '"limit": 2000'), "another value"),
    ],
)
def test_an_edit_to_a_python_env_shows_however_rare_its_effect(edit, message):
    stored = fingerprint(design(script().python_env))
    assert message in first_edit(stored, design(script(edit).python_env))


def test_comments_moves_clocks_logs_and_chance_are_no_edits():
    stored = fingerprint(design(script().python_env))
    for _ in range(3):
        assert first_edit(stored, design(script(*SAME).python_env)) is None


def test_an_edit_to_a_registered_python_env_shows(monkeypatch):
    def registered(module):
        spec = gymnasium.envs.registration.EnvSpec("Shop-v0", module.Shop, kwargs={"size": 500})
        monkeypatch.setitem(gymnasium.registry, "Shop-v0", spec)
        return design("gymnasium/Shop-v0")

    stored = fingerprint(registered(script()))
    assert first_edit(stored, registered(script(*SAME))) is None
    assert "BONUS" in first_edit(stored, registered(script(("1.0, 3.0", "1.0, 4.0"))))


def test_an_env_without_action_bounds_is_played_with_finite_actions():
    def clipped():
        return gymnasium.wrappers.ClipAction(gymnasium.make("Pendulum-v1"))

    (played,) = fingerprint(design(clipped, small_on_policy()))["env"]["behaviour"]
    assert [reward < 0 for reward in played["rewards"]] == [True] * 24


def test_a_jax_env_is_known_by_its_program_and_after_an_upgrade_by_its_code():
    stored = fingerprint(design(script().Paid()))
    rare = design(script(("1.0, 3.0", "1.0, 4.0")).Paid())
    assert "BONUS" in first_edit(stored, rare)
    assert "BONUS" in first_edit(upgraded(stored), rare)
    assert first_edit(upgraded(stored), design(script(*SAME).Paid())) is None
    assert first_edit(stored, design(script(("BONUS * 2", "BONUS + BONUS")).Paid())) is None


@pytest.mark.long
@pytest.mark.parametrize(
    ("build", "edit"),
    [
        (lambda x: ("CartPole-v1", small_dqn(encoder=x.Net())), ("nn.tanh", "nn.relu")),
        (lambda x: ("CartPole-v1", small_dqn(encoder=x.Net())), ("3.0, 1.0", "3.0, 2.0")),
        (
            lambda x: (
                "CartPole-v1",
                small_dqn(optimizer=x.optax.adam(x.rate), learning_rate=None),
            ),
            ("0.125", "0.25"),
        ),
        (
            lambda x: [jrl.wrappers.map_reward("CartPole-v1", lambda r: r * x.bonus())],
            ("BONUS * 2", "BONUS * 3"),
        ),
        (
            lambda x: [jrl.wrappers.map_reward("gymnasium/CartPole-v1", lambda r: r * x.bonus())],
            ("BONUS * 2", "BONUS * 3"),
        ),
    ],
    ids=["encoder", "constant", "optimizer", "wrapper", "host wrapper"],
)
def test_an_edit_to_any_other_part_shows_before_and_after_an_upgrade(build, edit):
    stored = fingerprint(design(*build(script())))
    same, edited = design(*build(script(*SAME))), design(*build(script(edit)))
    for each in stored, upgraded(stored):
        assert first_edit(each, same) is None
        assert first_edit(each, edited)


@pytest.mark.long
def test_a_new_process_has_the_same_fingerprints():
    code = (
        "import json; from tests.storage.test_edits import *; x = script();"
        "algo = small_dqn(encoder=x.Net(), optimizer=x.optax.adam(x.rate), learning_rate=None);"
        "print(json.dumps([fingerprint(design(env, algo)) for env in (x.python_env, x.Paid())]))"
    )
    options = {"cwd": ROOT, "env": os.environ | {"PYTHONHASHSEED": "5"}}
    printed = subprocess.check_output([sys.executable, "-c", code], **options)
    x = script()
    algo = small_dqn(encoder=x.Net(), optimizer=x.optax.adam(x.rate), learning_rate=None)
    for stored, env in zip(json.loads(printed), (x.python_env, x.Paid()), strict=True):
        assert first_edit(stored, design(env, algo)) is None


def pay_seven(monkeypatch):
    monkeypatch.setattr(Dial, "outcome", lambda self, state, action: (7 * action[0], True))


def tune(**options):
    counts = {"trials": 2, "batch": 2, "seeds": 1, "fresh_seeds": 1}
    space = {"rate": {"low": 0.01, "high": 0.1}}
    return jrl.tune(Scripted(), Dial(), space=space, **QUIET | counts | options)


def test_a_sweep_refuses_an_edit_finished_or_not_until_it_is_accepted(tmp_path, monkeypatch):
    def run(seeds):
        return jrl.sweep(Scripted(), Dial(), seeds=seeds, directory=tmp_path, **QUIET)

    run(1)
    with monkeypatch.context() as patch:
        pay_seven(patch)
        for seeds in 1, 2:
            with pytest.raises(ValueError, match=r"Dial gives other rewards.*accept_code"):
                run(seeds)
        assert jrl.load_results(tmp_path).history.seed.values.tolist() == [0]
        assert main(["accept", str(tmp_path)]) == 0
        run(1)
    with pytest.raises(ValueError, match="other code"):
        run(1)


def test_a_search_refuses_an_edit_and_another_sampler(tmp_path, monkeypatch):
    tune(directory=tmp_path)
    for name, value in ("sampler", "random"), ("sampler_seed", 1), ("batch", 1):
        with pytest.raises(ValueError, match=f"other settings: {name} is"):
            tune(directory=tmp_path, **{name: value})
    pay_seven(monkeypatch)
    for trials in 2, 4:
        with pytest.raises(ValueError, match="other code"):
            tune(directory=tmp_path, trials=trials)
    jrl.experiments.accept_code(tmp_path)
    tune(directory=tmp_path, callback=pytest.fail)


def test_a_sampler_of_optunas_counts_by_its_seed_and_settings(tmp_path):
    kind = optuna.samplers.TPESampler
    for sampler in (used := kind(seed=0)), used, kind(seed=0):
        tune(directory=tmp_path, sampler=sampler)
    for sampler in kind(seed=1), kind(seed=0, n_startup_trials=1):
        with pytest.raises(ValueError, match="the sampler has another"):
            tune(directory=tmp_path, sampler=sampler)


def test_a_search_without_a_directory_keeps_its_trials_through_ctrl_c():
    def stop_at_the_winner(labels, point):
        if "trial" not in labels:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(callback=stop_at_the_winner)
    seen = []
    tuned = tune(callback=lambda labels, _: seen.append(labels.get("trial")))
    assert set(seen) <= {None}
    assert tuned.trials.equals(tune().trials)


def test_a_comparison_refuses_a_new_algorithm_on_an_edited_task(tmp_path, monkeypatch):
    jrl.compare({"A": Scripted()}, [Dial()], seeds=1, directory=tmp_path, **QUIET)
    pay_seven(monkeypatch)
    with pytest.raises(ValueError, match="other code"):
        jrl.compare({"B": Scripted()}, [Dial()], seeds=1, directory=tmp_path, **QUIET)


@pytest.mark.cpu
@pytest.mark.parametrize("name", ["unfinished-sweep", "host-sweep"])
def test_the_hashes_of_release_0_2_still_count(name, tmp_path, monkeypatch):
    directory = shutil.copytree(write_release_0_2.FOLDER / name, tmp_path / name)
    monkeypatch.setattr(own_code.Flags, "outcome", lambda *_: (7.0, True))
    monkeypatch.setattr(own_hosts.Walk, "step", lambda x, _: (x.place, 7.0, True, False, {}))
    with pytest.raises(ValueError, match="other code"):
        write_release_0_2.sweep(name, directory=directory)


def test_a_sweep_of_release_0_1_takes_no_work_that_would_learn_otherwise(tmp_path, monkeypatch):
    directory = shutil.copytree(write_release.FOLDER / "unfinished-sweep", tmp_path / "sweep")
    monkeypatch.setattr(
        "jrl.storage.migrations.corrections.has_finite_horizon", lambda source: True
    )
    with pytest.raises(ValueError, match=r"begun by jrl 0\.1, which bootstrapped"):
        write_release.sweep("unfinished-sweep", directory=directory)
    assert jrl.load_results(directory).run(seed=1, gamma=0.5).steps == 32
