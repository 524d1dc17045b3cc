import shlex

import pytest

import jrl
from jrl.cli import main

SCRIPTED = "tests.experiments.scripted:Scripted tests.experiments.scripted:Dial"
SHORT = "--steps 80 --eval-episodes 1 --seeds 2 --no-progress"


class CalledError(Exception):
    pass


@pytest.fixture
def called(monkeypatch, tmp_path):
    """Return what a command line, with `text` as its settings file, hands to the library."""

    def record(*args, **options):
        raise CalledError(*args, options)

    def call(line, text=None):
        (tmp_path / "a.toml").write_text(text or "")
        with pytest.raises(CalledError) as made:
            main([*shlex.split(line), "--settings", str(tmp_path / "a.toml")])
        return made.value.args

    for name in "compare", "tune":
        monkeypatch.setattr(jrl.experiments, name, record)
    return call


def test_compare_prints_its_table_and_writes_its_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = "--plot a.pdf --table 'my table.tex' b.CSV --directory runs --keep-best"
    assert main(shlex.split(f"compare {SCRIPTED} {SHORT} {files}")) == 0
    assert "0.080 [0.080, 0.080]" in capsys.readouterr().out
    assert (tmp_path / "my table.tex").read_text() == jrl.load_study("runs").to_latex()
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    (sweep,) = tmp_path.glob("runs/*/*")
    own = "--algorithm {} --env {}".format(*SCRIPTED.split())
    assert main(shlex.split(f"export {sweep} --seed 1 --best {own}")) == 0


def test_tune_prints_the_winner_and_writes_its_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    line = f"tune {SCRIPTED} {SHORT} --space rate=0.01,0.1 --trials 4 --csv a.csv --effects a.png"
    assert main(shlex.split(line)) == 0
    assert "won: rate=0.1\nThe winner on fresh seeds: 0.8" in capsys.readouterr().out
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 5


def test_tune_needs_no_space(capsys):
    assert main(shlex.split(f"tune {SCRIPTED} {SHORT} --trials 2")) == 0
    assert "won: gamma=0.9" in capsys.readouterr().out


def test_compare_tells_algorithms_from_envs_and_takes_values_by_task(called):
    line = "compare DQN,ppo cartpole-v1 Acrobot-v1 --steps CartPole-v1=5e4 Acrobot-v1=1e5"
    algorithms, envs, options = called(f"{line} --references Acrobot-v1=-500:-60")
    assert (algorithms, [env.name for env in envs]) == (
        ["DQN", "ppo"],
        ["CartPole-v1", "Acrobot-v1"],
    )
    steps = {"CartPole-v1": "5e4", "Acrobot-v1": "1e5"}
    assert options == {"steps": steps, "references": {"Acrobot-v1": ["-500", "-60"]}}


def test_a_files_algorithms_are_each_tasks_preset_with_changes(called):
    text = """
    envs = ["CartPole-v1", "Acrobot-v1"]
    seeds = 4
    [algorithms]
    PPO = "ppo"
    "Wide DQN" = {algorithm = "dqn", Gamma = 0.9, encoder.hidden-layer-dims = [8]}
    """
    algorithms, _, options = called("compare --seeds 2", text)
    wide = algorithms["Wide DQN"]["Acrobot-v1"]
    assert wide == jrl.preset("dqn", "Acrobot-v1")[0].replace(gamma=0.9, encoder=wide.encoder)
    assert (wide.encoder.hidden_layer_dims, options["seeds"]) == ((8,), "2")
    assert algorithms["PPO"]["Acrobot-v1"] == jrl.PPO()


def test_a_space_is_read_from_flags_or_from_a_file(called):
    space = "learning-rate=1e-4:1e-2:LOG n_step=1:5:2"
    space += " encoder.hidden_layer_dims=[8],[4,4] loss=mse,huber"
    algo, _, options = called(f"tune dqn CartPole-v1 --gamma 0.9 --space {space}")
    assert (algo.gamma, options["space"]) == (
        0.9,
        {
            "learning_rate": {"low": "1e-4", "high": "1e-2", "log": True},
            "n_step": {"low": "1", "high": "5", "step": "2"},
            "encoder.hidden_layer_dims": [[8], [4, 4]],
            "loss": ["mse", "huber"],
        },
    )
    text = """
    algorithm = "dqn"
    envs = ["CartPole-v1", "Acrobot-v1"]
    [space]
    tau = {low = 0.01, high = 0.1}
    encoder.hidden_layer_dims = [[8], [4, 4]]
    """
    algo, envs, options = called("tune", text)
    assert (algo, len(envs)) == (jrl.DQN(), 2)
    assert options["space"] == {
        "tau": {"low": 0.01, "high": 0.1},
        "encoder.hidden_layer_dims": [[8], [4, 4]],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare dqn", "takes algorithms and environments"),
        ("compare dqn pop CartPole-v1", "Did you mean 'ppo'"),
        ("compare dqn CartPole-v1 --table a.xls", "type of table"),
        ("compare dqn CartPole-v1 --steps 1 2", "TASK=VALUE"),
        ("tune dqn CartPole-v1 --tau 0.1 --space tau=0.1:0.2", "both a flag and in the space"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(line, message, capsys):
    assert main(line.split()) == 2
    assert message in capsys.readouterr().err
