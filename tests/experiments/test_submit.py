"""Jobs, on submitit's local executor, and on Slurm where this machine has one."""

import os
import pickle
import shlex
import shutil
import signal
import subprocess
import sys
import time

import jax
import pytest

import jrl
from jrl.cli import main
from jrl.experiments.bookkeeping import jobs
from jrl.experiments.submitting import _read
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.helpers import ROOT, assert_same, small_dqn

long = pytest.mark.long
has_slurm = shutil.which("sinfo") and not subprocess.run(["sinfo"], capture_output=True).returncode
SLURM = pytest.param({}, marks=pytest.mark.skipif(not has_slurm, reason="No Slurm is running."))
LOCAL = {"local": True}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@pytest.mark.parametrize(
    ("time", "minutes"),
    [(90, 90), ("1e2", 100), ("2:30", 3), ("8:00:00", 480), ("1-2", 1_560), ("1-0:05", 1_445)],
)
def test_options_are_read_as_sbatch_spells_them(time, minutes):
    _, read = _read({"Time": time, "--ntasks-per-node": "2", "mem": "8G"})
    assert (read["time"], read["ntasks_per_node"]) == (minutes, 2)
    assert read["additional_parameters"] == {"requeue": True, "mem": "8G"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"directory": None}, "give one"),
        ({"grid": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"slurm": {"time": "2h"}}, "in minutes"),
        ({"slurm": {"time": 1}}, "more time"),
        ({"slurm": {"ntasks": 2}}, "ntasks_per_node"),
    ],
)
def test_a_mistake_is_found_before_anything_is_queued(changes, message, tmp_path):
    options = QUIET | {"directory": tmp_path, "slurm": LOCAL} | changes
    with pytest.raises(ValueError, match=message):
        jrl.submit(jrl.sweep, Scripted(), Dial(), **options)
    assert not list(tmp_path.iterdir())


def test_progress_is_read_from_the_directory(tmp_path, capsys):
    jrl.compare([Scripted()], {"dial": Dial()}, seeds=2, directory=tmp_path, **QUIET)
    assert list(jrl.status(tmp_path).sweeps.values()) == [(2, 2, 1.0)]
    assert main(["status", str(tmp_path)]) == 0
    assert "2 of 2 runs, 100% of the steps" in capsys.readouterr().out
    assert main(["status", str(tmp_path / "nothing")]) == 2


@long
@pytest.mark.parametrize("tasks", [1, 2])
@pytest.mark.parametrize("slurm", [LOCAL, SLURM], ids=["local", "slurm"])
def test_a_pre_empted_job_carries_on_and_ends_as_an_unbroken_one(slurm, tasks, tmp_path):
    task, folder = (small_dqn(), "CartPole-v1"), tmp_path / "my runs"
    options, marks = {"steps": 400_000, "seeds": 2, "eval_episodes": 2}, str(tmp_path / "warned")

    def warn_once(labels, point):
        if not os.path.exists(mark := marks + str(jax.process_index())):
            os.mkdir(mark)
            if "local" in slurm:
                os.kill(os.getpid(), signal.SIGUSR2)
            elif not jax.process_index():
                subprocess.run(["scancel", "--signal", "USR2", os.environ["SLURM_JOB_ID"]])
        with open(marks + ".txt", "a") as file:
            print(labels["seed"], point["step"], file=file)

    slurm = slurm | {"ntasks_per_node": tasks}
    job = jrl.submit(jrl.sweep, *task, directory=folder, callback=warn_once, slurm=slurm, **options)
    results = job.result()
    points = (tmp_path / "warned.txt").read_text().splitlines()
    assert len(points) == len(set(points)), "Work from before the warning was done again."
    assert "Requeued job" in job._job.stdout()
    assert jrl.status(folder).job == (job.id, "completed")
    assert_same(results.run(seed=1), jrl.sweep(*task, progress=False, **options).run(seed=1))


SCRIPT = """
import sys, jrl
from tests.experiments.scripted import Dial, Scripted
class Own(Scripted):
    def policy(self, key, state, obs, carry, explore):
        return super().policy(key, state.replace(level=-state.level), obs, carry, explore)
space, options = {"rate": [-0.1, 0.1]}, {"steps": 80, "trials": 6, "seeds": 1, "fresh_seeds": 2}
where = {"directory": sys.argv[1], "slurm": {"local": True}}
job = jrl.submit(jrl.tune, Own(), Dial(), space=space, **where, **options)
assert job.result().settings == {"rate": -0.1}
assert jrl.status(sys.argv[1]).trials == 6
"""


@long
def test_a_search_of_a_scripts_own_algorithm_is_a_job(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], cwd=ROOT, check=True)


@long
@pytest.mark.parametrize("slurm", ["local time=10", pytest.param("time=10", marks=SLURM.marks)])
def test_the_command_submits_and_later_opens_the_work(slurm, tmp_path, capsys):
    line = f"compare ppo random CartPole-v1 --steps 2048 --seeds 2 --directory '{tmp_path}'"
    assert main(shlex.split(f"{line} --slurm {slurm} --plot a.png")) == 2
    assert main(shlex.split(f"{line} --slurm {slurm}")) == 0
    wait_for(lambda: jrl.status(tmp_path).job[1] in ("completed", "failed"))
    assert [x.finished for x in jrl.status(tmp_path).sweeps.values()] == [2]
    assert main(shlex.split(line)) == 0
    assert "PPO" in capsys.readouterr().out


@pytest.mark.parametrize(("word", "state"), [("success", "completed"), ("error", "failed")])
def test_status_runs_nothing_from_the_directory(word, state, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    jobs.note(tmp_path, "7", is_local=True)
    (tmp_path / "slurm" / "7_0_result.pkl").write_bytes(pickle.dumps((word, Maker())))
    assert jrl.status(tmp_path).job == ("7", state)
    assert not (tmp_path / "made").exists()
