"""What the command begins with, and what it says of that."""

import importlib
import re

import pytest

import jrl
from jrl.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(line):
        calls = []
        command = importlib.import_module("jrl.cli.train")
        monkeypatch.setattr(command, "sweep", lambda *args, **options: calls.append(args) or "")
        status, (out, err) = main(line.split()), capsys.readouterr()
        rows = (re.split(r"  +", x.strip()) for x in out.splitlines() if x.startswith("  "))
        return err if status else (calls[0][0], {name: tuple(rest) for name, *rest in rows})

    monkeypatch.chdir(tmp_path)
    (tmp_path / "dqn.yml").write_text("CartPole-v1: {n_timesteps: 900, train_freq: 10, gamma: 0.5}")
    return run


def test_each_setting_is_shown_with_its_source(run, tmp_path):
    (tmp_path / "a.toml").write_text("gamma = 0.8\nn_step = 2\n[encoder]\nhidden_layer_dims = [8]")
    line = "--settings a.toml --gamma 0.7 --no-double --noisy --env-gravity 2 --grid tau=0.1,0.2"
    rows, tuned = run(f"train dqn CartPole-v1 {line}")[1], jrl.preset("dqn", "CartPole-v1")
    expected = {
        "steps": (str(tuned[1]), "preset"),
        "linear_lr_decay": ("True", "preset"),
        "n_step": ("2", "settings file"),
        "encoder.hidden_layer_dims": ("[8]", "settings file"),
        "gamma": ("0.7", "flag"),
        "double": ("False", "flag"),
        "env_gravity": ("2", "flag"),
        "exploration_initial_eps": ("0", "implied"),
        "tau": ("varies", "grid"),
    }
    assert expected.items() <= rows.items()
    assert "dueling" not in rows


def test_no_preset_leaves_only_what_is_typed(run, tmp_path):
    (tmp_path / "a.toml").write_text("preset = false")
    for way in "--no-preset", "--settings a.toml":
        algo, rows = run(f"train dqn CartPole-v1 {way} --gamma 0.7")
        assert (algo, list(rows)) == (jrl.DQN(gamma=0.7), ["steps", "gamma"])


def test_a_zoo_file_takes_the_presets_place_and_flags_go_on_top(run):
    algo, rows = run("train dqn CartPole-v1 --zoo dqn.yml --gamma 0.7")
    assert algo == jrl.from_zoo("dqn", "CartPole-v1", "dqn.yml")[0].replace(gamma=0.7)
    assert rows["steps"] == ("900", "zoo file, CartPole-v1")
    assert {source for _, source in rows.values()} == {"zoo file, CartPole-v1", "flag"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dqn CartPole-v1 --zoo dqn.yml --preset", "excludes --preset"),
        ("dqn CartPole-v1 --zoo-entry default", "Give that with --zoo"),
        ("dqn CartPole-v1 --zoo gone.yml", "gone.yml"),
        ("pqn CartPole-v1 --zoo dqn.yml", "not for pqn"),
        ("dqn CartPole-v1 --total-timesteps 5", "use steps."),
        ("dqn CartPole-v1 --seed 5", "use seeds"),
        ("ppo CartPole-v1 --no-anneal-lr", "CleanRL's name. In jrl, use linear_lr_decay"),
        ("ppo CartPole-v1 --learning-rate lin_0.1", "linear_lr_decay"),
        ("ppo CartPole-v1 --settings theirs.toml", "use n_epochs"),
    ],
)
def test_a_slip_gets_its_way_out(run, tmp_path, line, message):
    (tmp_path / "theirs.toml").write_text("update-epochs = 3")
    assert message in run(f"train {line}")


def test_another_librarys_name_gets_ours_in_a_grid():
    with pytest.raises(ValueError, match="use num_envs"):
        jrl.sweep(jrl.DQN(), "CartPole-v1", steps=1, grid={"n_envs": [1, 2]})


@pytest.mark.parametrize(
    ("cls", "theirs", "ours"),
    [
        (jrl.SAC, "learning_rate", "actor_learning_rate and critic_learning_rate"),
        (jrl.SAC, "policy_kwargs", "actor_encoder"),
        (jrl.DQN, "n_steps", "n_step"),
        (jrl.PPO, "clip_coef", "clip_range"),
        (jrl.PPO, "total_timesteps", r"jrl.train\(..., steps"),
    ],
)
def test_another_librarys_name_gets_ours_in_python(cls, theirs, ours):
    with pytest.raises(ValueError, match=f"In jrl, use {ours}"):
        cls(**{theirs: 1})
