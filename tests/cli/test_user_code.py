import shlex
import sys

import pytest

import jrl
from jrl.cli import main

CODE = """
import flax.linen as nn
import jrl
from jrl.testing import Endless


class Agent(jrl.DQN):
    num_envs = 4
    learning_starts = 8


class Net(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(3)(obs)


class World(Endless):
    def draw(self, state, params):
        return [[[0, 0, 0]]]
"""
OWN = "--algorithm my_code:Agent --env my_code:World --encoder my_code:Net"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_code.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        sys.modules.pop("my_code", None)
        assert main(shlex.split(line)) == status
        return "".join(capsys.readouterr())

    yield run
    sys.modules.pop("my_code", None)


@pytest.mark.long
def test_own_code_serves_every_verb_and_is_imported_only_when_named(command, tmp_path):
    (tmp_path / "run.toml").write_text('algorithm = "my_code:Agent"\nenv = "my_code:World"')
    short = "--encoder my_code:Net --steps 16 --evaluations 2 --seeds 1"
    command(f"train --settings run.toml {short} --directory run --tensorboard logs")
    assert next(tmp_path.glob("logs/seed=0/*")).read_bytes().count(b"eval_length") == 2
    assert "--encoder module:Name --algorithm module:Name --env" in command("evaluate run", 2)
    assert "my_code" not in sys.modules
    shown = command(f"evaluate run --env-reward 2 {OWN} --env-max-steps-in-episode=3")
    assert "Mean return 6 " in shown
    assert "Mean length 3" in shown
    command(f"render run {OWN} --env-reward 2")
    assert "A policy for World" in command(f"export run {OWN}")
    command(f"train --settings run.toml {short} --start-from run --directory tuned")
    assert jrl.load_results("tuned").history.sizes["step"] == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train my_cod:Agent CartPole-v1", "No module named 'my_cod'"),
        ("train my_code:Agnt CartPole-v1", "Did you mean 'Agent'"),
        ("train my_code:World CartPole-v1", "must be an algorithm"),
        ("train dqn CartPole-v1 --encoder flax.linen:Dense", "Name an instance"),
    ],
)
def test_a_wrong_name_is_one_line(command, line, message):
    (error,) = command(line, 2).splitlines()
    assert message in error
