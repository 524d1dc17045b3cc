"""A preset may be tuned again, and the work that was begun with it must go on."""

import shlex

import pytest

import jrl
from jrl import presets
from jrl.cli import main
from jrl.presets.entry import Preset
from tests.helpers import assert_same, small_dqn

SMALL = {name: getattr(small_dqn(), name) for name in vars(small_dqn())["_given"]}
SMALL["linear_lr_decay"] = False
BEGUN_WITH = "begun with.*gamma is 0.9 there and 0.5 here"


@pytest.fixture
def retune(monkeypatch, tmp_path):
    def to(steps, **changes):
        monkeypatch.setattr(
            presets, "PRESETS", [Preset("dqn", "CartPole-v1", steps, SMALL | changes)]
        )

    monkeypatch.chdir(tmp_path)
    to(400)
    return to


def run(line):
    return main(shlex.split(f"{line} --no-progress"))


@pytest.mark.cpu
def test_the_command_goes_on_with_the_directorys_settings_and_steps(retune, capsys):
    line = "train dqn CartPole-v1 --learning-rate 2e-3 --evaluations 4 --directory 'my runs'"
    assert run(f"{line} --seeds 1") == run(line.replace("my runs", "whole") + " --seeds 2") == 0
    retune(800, gamma=0.5, dueling=True)
    with pytest.warns(UserWarning, match=BEGUN_WITH):
        assert run(f"{line} --seeds 2") == 0
    assert_same(*(jrl.load_results(x).run(seed=1).state for x in ("my runs", "whole")))
    with pytest.warns(UserWarning, match="dueling"):
        assert run(f"{line} --gamma 0.7") != 0
    assert "gamma is 0.9 there and 0.7 here" in capsys.readouterr().err


def test_a_comparison_goes_on_too_and_a_preset_brings_its_steps(retune):
    options = {"seeds": 1, "evaluations": 4, "progress": False, "directory": "runs"}
    first = jrl.compare("dqn", "CartPole-v1", **options)["DQN", "CartPole-v1"]
    assert first.history.step[-1] == 400
    retune(800, gamma=0.5)
    with pytest.warns(UserWarning, match=BEGUN_WITH):
        again = jrl.compare("dqn", "CartPole-v1", **options)["DQN", "CartPole-v1"]
    assert again.history.equals(first.history)
    with open("a.toml", "w") as file:
        file.write("steps = 400\ndirectory = 'runs'\n[algorithms.DQN]\nn_step = 1")
    with pytest.warns(UserWarning, match=BEGUN_WITH):
        assert run("compare CartPole-v1 --settings a.toml --seeds 1 --evaluations 4") == 0
    with pytest.raises(ValueError, match=r"PPO on CartPole-v1: only a preset .* Pass steps"):
        jrl.compare("ppo", "CartPole-v1")


@pytest.mark.long
def test_a_search_goes_on_too(retune):
    line = "tune dqn CartPole-v1 --space tau=0.1:0.2 --seeds 1 --fresh-seeds 1 --directory runs"
    assert run(f"{line} --trials 1") == 0
    retune(800, gamma=0.5)
    with pytest.warns(UserWarning, match=BEGUN_WITH):
        assert run(f"{line} --trials 2") == 0
