"""Scripts and random play in a comparison, and grids over the arguments of an env's function."""

import pickle
import shlex
import sys

import jax
import numpy as np
import pytest

import jrl
from jrl.cli import main
from jrl.envs.env import wrappers_of
from jrl.experiments.bookkeeping import studies
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.helpers import small_dqn
from tests.host_envs import Counter

OPTIONS = QUIET | {"seeds": 2, "evaluations": 4}


def half(key, obs):
    return 0.5


def test_a_script_is_a_flat_baseline_that_the_directory_keeps(tmp_path):
    players = {"Learner": Scripted(rate=0.1), "Half": half, "Random": " Random"}
    made = jrl.compare(players, Dial(), directory=tmp_path, references={"Dial": (0, 1)}, **OPTIONS)
    for study in made, jrl.load_study(tmp_path):
        assert study.summary()["iqm"][:2].tolist() == pytest.approx([0.8, 0.5])
        assert study.improvement().loc[("Learner", "Half"), "probability"] == 1
        line = next(x for x in study.plot().axes[0].lines if x.get_label() == "Half")
        assert line.get_xydata().tolist() == [[step, 0.5] for step in range(0, 81, 20)]
        assert "Steps" not in study.to_markdown()
        assert list(study.differences().columns) == ["Learner"]
        assert study.scored_by("train_return").by_task()["iqm"]["Dial", "Half"] == 0.5
        assert len(set(study.scores().sel(algorithm="Random").values.ravel())) == 2
    with pytest.raises(ValueError, match="Half is a baseline"):
        made["Half", "Dial"].run(seed=0)

    written = (tmp_path / studies.STUDY).stat().st_mtime_ns
    jrl.compare(players, Dial(), directory=tmp_path, references={"Dial": (0, 1)}, **OPTIONS)
    assert (tmp_path / studies.STUDY).stat().st_mtime_ns == written
    edited = {"Half": lambda key, obs: 0.25}
    alone = jrl.compare(edited, Dial(), directory=tmp_path, seeds=1, progress=False)
    assert alone.by_task()["iqm"].tolist() == [0.25]
    scores = jrl.load_study(tmp_path).scores(normalized=False)
    assert scores.sel(algorithm="Half").values.tolist() == [[0.25], [0.25]]

    def refused(message, algorithms, env=None, **more):
        with pytest.raises(ValueError, match=message):
            jrl.compare(algorithms, env or Dial(), directory=tmp_path, **OPTIONS | more)

    refused("trained runs called 'Learner'", {"Learner": half})
    refused("a baseline called 'Half'", {"Half": Scripted()})
    refused("another task called 'Dial'", [half], jrl.make(Dial(), reward=2))
    refused("half on Dial: Unknown metric of a baseline 'span'", [half], metric="span")


@pytest.mark.long
def test_baselines_over_several_tasks_and_lucky_random_play(tmp_path):
    tasks = {"One": Dial(), "Two": jrl.make(Dial(), reward=2)}
    steps = {"steps": {"One": 80, "Two": 40}, "seeds": 8}
    study = jrl.compare([Scripted(rate=0.1, turn=0), "random"], tasks, **OPTIONS | steps)
    assert study.algorithms == ["Scripted", "Random"]
    assert "Nothing beat random play on One" in repr(study)
    for draw in study.plot, study.plot_aggregates, study.plot_profiles, study.plot_improvement:
        draw()
    for table in "scores", "improvement", "settings":
        study.to_latex(table=table), study.to_csv(table=table)
    run = study["Scripted", "One"].run(seed=0)
    alone = jrl.compare([run, half], tasks, seeds=2, directory=tmp_path)
    assert alone.by_task()["iqm"].tolist() == pytest.approx([-0.8, 0.5, -1.6, 1], abs=0.21)
    alone.plot(), repr(alone), alone.to_csv(table="settings"), alone.to_markdown(table="settings")
    with pytest.raises(ValueError, match="another task called 'One'"):
        jrl.compare(["random"], {"One": tasks["Two"]}, directory=tmp_path)


class Geared(Dial):
    def __init__(self, gear):
        super().__init__()
        self.gear = gear

    def outcome(self, state, action):
        return self.gear * action[0], True


def geared(gear: int, name="a"):
    return Geared(gear)


@pytest.mark.filterwarnings("error:The run was saved")
def test_a_grid_calls_the_envs_function_with_each_value(tmp_path):
    grid = {"ENV_gear": {"low": "2", "high": 3}, "env_reward": [1, 10]}
    results = jrl.sweep(Scripted(), geared, grid=grid, directory=tmp_path, **OPTIONS)
    np.testing.assert_allclose(results.summary()["iqm"], [0.16, 1.6, 0.24, 2.4], rtol=1e-5)
    for env in geared, jrl.make(geared, gear=9):
        loaded = jrl.load_results(tmp_path, algo=Scripted, env=env)
        run = loaded.run(seed=0, env_gear="high", env_reward=10)
        assert (run.env.source.gear, run.env.params.reward) == (3, 10)


def test_a_function_is_called_again_within_the_later_wrappers_and_params():
    def lunar(gravity=1.6, repeat=2):
        env = jrl.make("CartPole-v1", gravity=gravity, force_mag=2 * gravity)
        return jrl.wrappers.repeat_action(env, repeat)

    env = jrl.wrappers.stack_frames(jrl.make(lunar, repeat=3).replace(length=2.0), 2)
    again = jrl.make(env, gravity="4", tau=0.5)
    params = again.params
    assert (params.gravity, params.force_mag, params.length, params.tau) == (4, 8, 2, 0.5)
    assert wrappers_of(again) == wrappers_of(env)
    assert wrappers_of(jrl.make(env, repeat=5))[0] == wrappers_of(lunar(repeat=5))[0]
    assert jax.jit(lambda x: jrl.make(env, gravity=x).params.gravity)(3.0) == 3
    assert pickle.loads(pickle.dumps(jrl.make(lambda: Dial()))).name == "Dial"
    with pytest.raises(ValueError, match="Unknown argument of geared 'gaer'"):
        jrl.make(geared, gaer=2)
    with pytest.raises(ValueError, match="geared needs its argument gear"):
        jrl.make(geared)


def paying(pay=1.0):
    env = Counter()
    env.pay = pay
    return env


@pytest.mark.long
@pytest.mark.filterwarnings("error:The run was saved")
def test_a_grid_calls_a_python_envs_function(tmp_path):
    env = jrl.wrappers.track(paying, pressed="sum")
    options = OPTIONS | {"seeds": 1, "steps": 600, "directory": tmp_path}
    for _ in range(2):
        results = jrl.sweep(small_dqn(), env, grid={"env_pay": [2.0, 5.0]}, **options)
    last = results.history.isel(step=-1, seed=0)
    assert (last["eval_return"] / last["eval_pressed"]).values.tolist() == [2, 5]
    run = jrl.load_results(tmp_path, env=paying).run(env_pay=5)
    assert jrl.evaluate(lambda key, obs: 1, env=run.env, seeds=1).tolist() == [15]


CODE = """
from tests.experiments.test_baselines import geared, paying

def press(key, obs):
    if obs[0] < 2:
        return 1
    return 0

class Idle:
    def __call__(self, key, obs):
        return 0

def dial(gear=1):
    return geared(gear)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        return "".join(capsys.readouterr())

    yield run
    sys.modules.pop("mine", None)


@pytest.mark.long
def test_the_command_compares_scripts_on_tracked_keys(command, tmp_path):
    short = "--steps 64 --seeds 2 --evaluations 1 --eval-episodes 2 --directory study"
    line = (
        "compare dqn random mine:press mine:Idle mine:paying --track pressed=sum is_success=last:0"
    )
    command(f"{line} --metric eval_pressed {short} --plot a.png")
    scores = jrl.load_study("study").by_task()["iqm"]["Counter"]
    assert list(scores.index) == ["DQN", "Random", "press", "Idle"]
    assert (scores["press"], scores["Idle"]) == (2, 0)
    (tmp_path / "a.toml").write_text(
        'env = "mine:paying"\n[track]\npressed = "sum"\nis_success = ["last", 0]\n'
        '[algorithms]\nDQN = "dqn"\nRandom = {}\nRule = "mine:press"\n'
    )
    command(f"compare --settings a.toml --metric eval_is_success {short}")
    assert jrl.load_study("study").by_task()["iqm"]["Counter", "Rule"] == 1


@pytest.mark.long
@pytest.mark.filterwarnings("error:The run was saved")
def test_the_command_sweeps_a_functions_arguments_tracks_and_films(command, tmp_path):
    algo = "tests.experiments.scripted:Scripted"
    short = "--steps 80 --seeds 1 --evaluations 2 --eval-episodes 1"
    command(f"train {algo} mine:dial --grid env_gear=2,3 {short} --directory dial")
    shown = command(f"evaluate dial --at env_gear=3 --algorithm {algo} --env mine:dial")
    assert "Mean return 0.24 " in shown
    line = "train dqn tests.host_envs:Counter --track pressed=sum --tensorboard logs --videos 1"
    assert "eval_pressed" in command(f"{line} {short} --directory run")
    assert b"GIF8" in next(tmp_path.glob("logs/*/*")).read_bytes()
    own = "run --env tests.host_envs:Counter"
    shown = command(f"evaluate {own} --reset-seeds 4,5,6 --track is_success=max:0")
    assert all(text in shown for text in ("n=3", "Mean pressed", "Mean is_success"))
    command(f"render {own} --reset-seed 4 --output a.mp4")
    assert b"ftyp" in (tmp_path / "a.mp4").read_bytes()[:12]
    assert "way to track" in command("train dqn mine:paying --track pressed=total", 2)
