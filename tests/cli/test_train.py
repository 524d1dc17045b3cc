import dataclasses
import importlib
import shlex
import subprocess
import sys
import tomllib

import jax
import optax
import pytest

import jrl
from jrl.cli import main
from jrl.networks import MLPEncoderConfig
from tests.helpers import ROOT, sweep

command = importlib.import_module("jrl.cli.train")

SMALL = shlex.split(
    "--num-envs 4 --batch-size 32 --buffer-size 512 --learning-starts 64 --n-step 1 "
    "--encoder.hidden-layer-dims 16 --steps 4e2 --evaluations 4"
)


@pytest.fixture
def swept(monkeypatch):
    calls = []
    monkeypatch.setattr(command, "sweep", lambda *args, **options: calls.append((*args, options)))
    return calls


def test_training_prints_the_score_and_writes_the_curve(tmp_path, capsys):
    path = tmp_path / "my runs" / "curve.png"
    assert main(["train", "DQN", "cartpole-v1", *SMALL, "--seeds", "2", "--plot", str(path)]) == 0
    assert "CartPole-v1 after 400 steps" in capsys.readouterr().out
    assert path.read_bytes().startswith(b"\x89PNG")


def test_flags_reach_the_algorithm_the_encoder_and_the_env(swept):
    flags = (
        "--tau 0.5 --env-tau 0.04 --no-double --loss Huber --optimizer adamw --buffer_size 2e4 "
        "--encoder.hidden-layer-dims 8 4 --max-grad-norm none --seeds 3 9"
    )
    main(["train", "dqn", "CartPole-v1", *flags.split()])
    ((algo, env, options),) = swept
    assert algo == jrl.preset("dqn", "CartPole-v1")[0].replace(
        tau=0.5, double=False, loss="huber", optimizer=optax.adamw, buffer_size=20_000,
        encoder=algo.encoder, max_grad_norm=None,
    )  # fmt: skip
    assert isinstance(algo.encoder, MLPEncoderConfig)
    assert algo.encoder.hidden_layer_dims == (8, 4)
    assert env.params.tau == 0.04
    assert options["seeds"] == ("3", "9")


@pytest.mark.parametrize("typed", ["8 4", "8,4", "8, 4", "[8,4]", "[8, 4]", "(8,4)"])
def test_a_list_is_read_however_it_is_typed(swept, typed):
    main(f"train dqn CartPole-v1 --encoder.hidden-layer-dims {typed} --seeds {typed}".split())
    ((algo, _, options),) = swept
    assert (algo.encoder.hidden_layer_dims, options["seeds"]) == ((8, 4), ("8", "4"))


@pytest.mark.parametrize(
    ("typed", "seeds"), [("3", "3"), ("001,002", ("001", "002")), ("[3]", ("3",)), ("3,", ("3",))]
)
def test_a_bare_number_counts_seeds_and_a_list_names_them(swept, typed, seeds):
    main(["train", "dqn", "CartPole-v1", "--seeds", typed])
    assert swept[0][2]["seeds"] == seeds


def test_nested_settings_are_json_and_paths_stay_text(swept):
    flags = ["--encoder.cnn-filter-specifiers", '[[8, 3, 1, "valid"]]', "--directory", "[old]"]
    main(["train", "dqn", "Breakout-MinAtar", *flags])
    ((algo, _, options),) = swept
    assert algo.encoder.cnn_filter_specifiers == ((8, (3, 3), (1, 1), "valid"),)
    assert options["directory"] == "[old]"


@pytest.mark.long
def test_the_networks_of_a_run_to_start_from_replace_the_presets(swept, tmp_path):
    run = sweep().run(seed=0)
    jrl.save(path := tmp_path / "not dueling", run)
    line = ["train", "dqn", "Acrobot-v1", "--start-from", str(path)]
    main(line)
    main([*line, "--dueling"])
    networks = {"encoder": run.algo.encoder, "normalize_observations": False}
    usual = jrl.preset("dqn", "Acrobot-v1")[0].replace(**networks)
    assert [algo for algo, *_ in swept] == [usual.replace(dueling=False), usual]


def test_every_field_is_a_flag_with_help(capsys):
    with pytest.raises(SystemExit):
        main(["train", "dqn", "--help"])
    text = " ".join(capsys.readouterr().out.replace("│", " ").split())
    for field in dataclasses.fields(jrl.DQN):
        assert f"--{field.name.replace('_', '-')}" in text
        assert field.name == "encoder" or field.metadata["help"] in text


def test_the_version_is_the_projects(capsys):
    assert main(["--version"]) == 0
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert capsys.readouterr().out == f"jrl {project['version']}\n"


def test_list_names_algorithms_and_envs(capsys):
    main(["list"])
    assert {"dqn", "CartPole-v1", "Snake-misc"} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train dqn CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("train dnq CartPole-v1", "dqn"),
        ("train dqn", "an algorithm and an environment"),
        ("train dqn CartPole-v1 --gamma 1.5", "gamma must be between 0 and 1"),
        ("train dqn CartPole-v1 --steps many", "steps must be a number"),
        ("train dqn CartPole-v1 --plot curve.doc", "image type"),
        ("train dqn Pendulum-v1", "needs discrete actions"),
        ("train dqn CartPole-v1 --grid tau=1 --grid gamma=1", "--grid is given twice"),
        ("train dqn CartPole-v1 --tau 1 --grid Tau=0.1,0.2", "tau is both a flag and an axis"),
        ("train dqn CartPole-v1 --env-tau 1 --grid env-tau=2,3", "env_tau is both a flag"),
        ("train dqn CartPole-v1 --no-double --grid double=true,false", "double is both a flag"),
        ("train dqn CartPole-v1 --encoder lstm", "must be JSON, such as"),
        ("train dqn CartPole-v1 --encoder {class}", "--encoder {class} is not JSON"),
        ("train dqn CartPole-v1 --seeds 1,000", "1,000 could be one number or a list"),
        ("train dqn CartPole-v1 --grid buffer_size=20,000", "20,000 could be"),
        ("train dqn CartPole-v1 --head-dims 1,024", "1,024 could be"),
        ("train dqn CartPole-v1 --grid gamma=[0.5,0.99", "do not pair up"),
        ("train dqn CartPole-v1 --double --no-double", "are both given"),
        ("train dqn CartPole-v1 --encoder.hidden-layer-dims 8 --grid encoder=none", "both a flag"),
        ("fly", "Unknown command 'fly'"),
    ],
)
def test_bad_input_gives_one_line_and_a_failing_status(capsys, line, message):
    assert main(line.split()) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error


def test_the_real_command_suggests_the_nearest_flag_without_a_traceback():
    line = [sys.executable, "-m", "jrl", "train", "dqn", "CartPole-v1", "--gama", "0.9"]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "--gamma" in result.stderr
    assert "Traceback" not in result.stderr


SETTINGS = """algorithm = "DQN"
env = "cartpole-v1"
steps = 2e5
Double = false
env-gravity = 1.6
seeds = [3]

[encoder]
hidden_layer_dims = [8, 4]

[grid]
tau = [0.1, 0.2]
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_settings_file_gives_what_flags_do_and_flags_override_it(
    swept, tmp_path, encoding, newline
):
    (path := tmp_path / "my settings.toml").write_text(SETTINGS, encoding, newline=newline)
    main(["train", "--settings", str(path)])
    main(["train", "--settings", str(path), "--double", "--grid", "n-step=1,2", "env_tau=0.1"])
    (algo, env, options), (overridden, _, changed) = swept
    assert (algo.double, algo.encoder.hidden_layer_dims, env.params.gravity) == (False, (8, 4), 1.6)
    assert options == {"steps": 200_000, "seeds": [3], "grid": {"tau": [0.1, 0.2]}}
    assert overridden.double
    assert changed["grid"] == {"n_step": ["1", "2"], "env_tau": ["0.1"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"gama = 0.5", "Did you mean 'gamma'"),
        ("tau = 1".encode("utf-16"), "UTF-8"),
        (b"tau 1", "line 1"),
        (b"gamma = 1\ngrid.Gamma = [0.1, 0.2]", "gamma is both a setting and an axis"),
        (b"env.gravity = 3", "must be a name"),
        (b"encoder.output_layer_dim = 3\ngrid.encoder.a = {}", "both a setting and an axis"),
        (
            b"encoder = {class = 'A', clip_log_std = 1}\ngrid.encoder.clip_log_std = [0]",
            "both a setting and an axis",
        ),
        (b"seeds = 1\nSeeds = 2", "gives seeds twice"),
        (b"n_step = 1\nn-step = 2", "gives n_step twice"),
        (b"'encoder.clip_log_std' = 0\nencoder.Clip_Log_Std = 1", "encoder.clip_log_std twice"),
        (b"progress = 'maybe'", "progress must be true or false"),
        (b"grid = {tau = [0.1, 0.2]}", "tau is both a flag and an axis"),
    ],
)
def test_a_bad_settings_file_names_the_cause(tmp_path, capsys, content, message):
    (path := tmp_path / "settings.toml").write_bytes(content)
    assert main(["train", "dqn", "CartPole-v1", "--tau", "1", "--settings", str(path)]) == 2
    assert message in capsys.readouterr().err


def test_an_encoder_is_chosen_in_json_and_then_has_flags_of_its_own(swept):
    flags = ["--encoder", '{"class": "RecurrentEncoderConfig"}', "--encoder.hidden-dim", "5"]
    main(["train", "ppo", "Acrobot-v1", *flags])
    assert swept[0][0].encoder == jrl.networks.RecurrentEncoderConfig(hidden_dim=5)


def test_a_sweeps_directory_is_evaluated_plotted_rendered_and_exported(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    grid = ["--grid", "gamma=0.5,0.9", "--directory", "my runs"]
    assert main(["train", "dqn", "CartPole-v1", *SMALL, "--seeds", "2", *grid]) == 0
    which = ["my runs", "--seed", "1", "--at", "gamma=0.9"]
    assert main(["evaluate", *which, "--episodes", "7"]) == 0
    run = jrl.load_results("my runs").run(seed=1, gamma=0.9)
    mean = jrl.evaluate(run, key=jax.random.key(0), episodes=7).mean()
    assert f"Mean return {mean:.4g} " in capsys.readouterr().out
    assert main(["render", *which, "--max-steps", "5"]) == main(["export", *which]) == 0
    assert main(["plot", "my runs", "--sensitivity", "gamma", "--csv", "history.csv"]) == 0
    written = {path.name for path in tmp_path.iterdir() if path.stat().st_size}
    assert written == {"my runs", "episode.gif", "policy.jax", "curves.png", "history.csv"}
    assert main(["evaluate", "my runs"]) == main(["plot", "nowhere"]) == 2


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("encoder.hidden_layer_dims=[64,64],[128,128]", [[64, 64], [128, 128]]),
        ("encoder.hidden_layer_dims=[64, 64], [128]", [[64, 64], [128]]),
        ("encoder.hidden_layer_dims=[[64,64],[128]]", [[64, 64], [128]]),
        ("encoder.hidden_layer_dims=(64,),(8,8)", [[64], [8, 8]]),
        ("encoder.hidden_layer_dims=[64,64]", [[64, 64]]),
        ("gamma=[0.9,0.99]", ["0.9", "0.99"]),
        ("gamma=0.9, 0.099", ["0.9", "0.099"]),
        ("batch_size=64,128", ["64", "128"]),
    ],
)
def test_an_axis_is_read_however_it_is_typed(swept, typed, values):
    main(f"train dqn CartPole-v1 --grid {typed} tau=1".split())
    assert swept[0][2]["grid"] == {typed.partition("=")[0]: values, "tau": ["1"]}


@pytest.mark.parametrize(
    "table",
    [
        "[grid]\nencoder.hidden_layer_dims = [[64, 64], [8]]",
        '[grid]\n"encoder.hidden_layer_dims" = [[64, 64], [8]]',
        "[grid.Encoder]\nhidden-layer-dims = [[64, 64], [8]]",
    ],
)
def test_an_encoders_field_is_an_axis_in_a_file_with_or_without_quotes(swept, tmp_path, table):
    (path := tmp_path / "settings.toml").write_text(table)
    main(["train", "dqn", "CartPole-v1", "--settings", str(path)])
    assert swept[0][2]["grid"] == {"encoder.hidden_layer_dims": [[64, 64], [8]]}


def test_ctrl_c_while_the_command_imports_says_interrupted():
    script = """
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def press(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        try:
            signal.raise_signal(signal.SIGINT)
        except BaseException:
            pass
sys.addaudithook(press)
runpy.run_module("jrl", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", script, "list"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "jrl: interrupted\n")


def test_an_encoder_in_a_flag_overrides_the_files_fields(swept, tmp_path):
    (path := tmp_path / "settings.toml").write_text(SETTINGS)
    encoder = '{"class": "MLPEncoderConfig", "hidden_layer_dims": [9]}'
    main(["train", "--settings", str(path), "--encoder", encoder])
    assert swept[0][0].encoder.hidden_layer_dims == (9,)
