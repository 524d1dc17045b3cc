import os
import signal
import subprocess
import sys
import time

import gymnasium
import jax
import psutil
import pytest

import jrl
from jrl.cli import main
from tests.helpers import ROOT, assert_same, small_dqn, sweep
from tests.host_envs import Counter

OPTIONS = {"seeds": 2, "evaluations": 2, "eval_episodes": 3}


def processes_of(log):
    """Return the processes that made envs, once each env is known to have been closed."""
    events = [line.split() for line in log.read_text().splitlines()]
    made, closed = (
        sorted(int(pid) for x, pid in events if x == kind) for kind in ("made", "closed")
    )
    assert made == closed
    return set(made) - {os.getpid()}


@pytest.mark.long
def test_seeds_step_in_workers_and_equal_single_runs(tmp_path):
    env = jrl.make(Counter, log=str(tmp_path / "log"))
    results = sweep(env=env, **OPTIONS)
    workers = processes_of(tmp_path / "log")
    assert workers
    assert not any(map(psutil.pid_exists, workers))
    alone = jrl.train(
        small_dqn(), env, key=jax.random.key(1), steps=400, evaluations=2, eval_episodes=3
    )
    assert_same(results.run(seed=1).state, alone.state)
    assert_same(results.run(seed=1).history, alone.history)


@pytest.mark.parametrize(
    ("trap", "error", "message"),
    [("raise", ZeroDivisionError, "own fault"), ("die", ChildProcessError, "died, with status 7")],
)
def test_after_an_error_the_same_call_carries_on(trap, error, message, tmp_path):
    (tmp_path / "trap").write_text(trap)
    env, before = jrl.make(Counter, trap=str(tmp_path / "trap")), psutil.Process().children()
    options = OPTIONS | {"seeds": 1, "directory": tmp_path / "sweep" if trap == "die" else None}
    with pytest.raises(error, match=message):
        sweep(env=env, **options)
    assert psutil.Process().children() == before
    (tmp_path / "trap").unlink()
    seen = []
    run = sweep(env=env, **options, callback=lambda labels, point: seen.append(point["step"])).run()
    assert (seen, int(run.replay.size)) == ([400], 100)


@pytest.mark.long
def test_the_command_takes_a_name_with_flags_and_a_class(tmp_path, capsys):
    short = "--steps 300 --learning-starts 100 --seeds 1 --evaluations 1 --eval-episodes 2"
    folder = ["--directory", str(tmp_path / "sweep")]
    grid = "--env-max-episode-steps 5 --grid env_g=2,10"
    assert main([*f"train td3 gymnasium/Pendulum-v1 {short} {grid}".split(), *folder]) == 0
    assert main(["evaluate", folder[1], "--at", "env_g=2", "--episodes", "2"]) == 0
    assert "Mean length 5" in capsys.readouterr().out
    assert main(f"train dqn tests.host_envs:Counter {short}".split()) == 0
    assert main(["list", "gymnasium"]) == 0
    assert "gymnasium/CartPole-v1" in capsys.readouterr().out


SCRIPT = """
import sys, gymnasium, jrl
from tests.helpers import small_dqn
from tests.host_envs import Counter

class Mine(Counter):
    pass

gymnasium.register("Mine-v0", lambda: Mine(log=sys.argv[1] + "/log"))
results = jrl.sweep(
    small_dqn(), "gymnasium/Mine-v0", steps=40_000, seeds=2, evaluations=40, eval_episodes=1,
    directory=sys.argv[1] + "/sweep", progress=False,
    callback=lambda labels, point: print(point["step"], flush=True),
)
"""


@pytest.mark.long
def test_a_script_on_standard_input_is_killed_leaves_no_process_and_resumes(tmp_path):
    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
        process = subprocess.Popen([sys.executable, "-", str(tmp_path)], **pipes)
        with process.stdin:
            process.stdin.write(SCRIPT)
        return process

    with start() as first:
        while not list(tmp_path.glob("sweep/checkpoints/[0-9]*")):
            assert first.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(first.pid).children()
        first.send_signal(signal.SIGKILL)
    psutil.wait_procs(workers, timeout=10)
    assert workers
    assert not [x for x in workers if x.is_running() and x.status() != psutil.STATUS_ZOMBIE]
    assert processes_of(tmp_path / "log")
    with start() as second:
        steps = second.stdout.read().split()
    assert (second.returncode, steps.count("40000")) == (0, 2)
    assert len(steps) < 80


def test_an_edit_to_the_function_that_makes_the_env_is_refused(tmp_path):
    def run(env):
        return sweep(
            env=env, seeds=1, steps=100, evaluations=1, eval_episodes=1, directory=tmp_path
        )

    run(lambda: gymnasium.make("CartPole-v1", max_episode_steps=20))
    run(lambda: gymnasium.make("CartPole-v1", max_episode_steps=20))
    with pytest.raises(ValueError, match="results of other code"):
        run(lambda: gymnasium.make("CartPole-v1", max_episode_steps=5))
