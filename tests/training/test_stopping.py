"""Ctrl-C and SIGTERM end every verb, keep the work so far, and leave no process."""

import contextlib
import gc
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import psutil
import pytest

import jrl
from jrl.core import programs
from jrl.hosted.worker import Worker
from jrl.training import course
from jrl.training.relay.exchange import Exchange
from tests.experiments.scripted import Dial, Scripted
from tests.helpers import ROOT, assert_same, small_dqn, sweep
from tests.host_envs import Counter, Heavy

ENDLESS = 10**8


@pytest.fixture
def ctrl_c_after(monkeypatch):
    """Press Ctrl-C once a compiled run has done that many rounds."""

    def arm(rounds):
        def train(self, stop):
            for _ in original(self, stop):
                if self.rounds >= rounds:
                    monkeypatch.undo()
                    signal.raise_signal(signal.SIGINT)
                yield

        original = course.Compiled.train
        monkeypatch.setattr(course.Compiled, "train", train)

    return arm


def test_ctrl_c_ends_train_with_a_run_that_resumes_exactly(ctrl_c_after, key):
    ctrl_c_after(20)
    with pytest.raises(KeyboardInterrupt) as raised:
        jrl.train(small_dqn(), "CartPole-v1", key=key, steps=ENDLESS)
    run = jrl.resume(raised.value.run, steps=40, evaluations=1)
    options = {"steps": run.steps, "total_steps": ENDLESS, "evaluations": 1}
    assert 120 <= run.steps < ENDLESS
    assert_same(run.state, jrl.train(small_dqn(), "CartPole-v1", key=key, **options).state)


def test_ctrl_c_in_a_python_env_keeps_the_work(key):
    class Impatient(Counter):
        def step(self, action):
            if self.steps == 60:
                signal.raise_signal(signal.SIGINT)
                pytest.fail("An env that is stuck here would never be left.")
            return super().step(action)

    with pytest.raises(KeyboardInterrupt) as raised:
        jrl.train(small_dqn(), Impatient, key=key, steps=400, evaluations=2, eval_episodes=3)
    assert (raised.value.run.steps, int(raised.value.run.replay.size)) == (240, 60)
    assert raised.value.run.history["step"].tolist() == [200]


def test_ctrl_c_ends_evolve_with_the_generations_that_had_ended(ctrl_c_after, key):
    from tests.experiments.test_evolve import evolve

    whole = evolve(key)
    ctrl_c_after(5)
    with pytest.raises(KeyboardInterrupt) as raised:
        evolve(key)
    part = raised.value.population
    assert (part.best.steps, whole.best.steps) == (40, 80)
    assert_same(part.lineage.scores, whole.lineage.scores[:2])


SCRIPT = """
import sys, jax, jrl
from tests.helpers import small_dqn
from tests.host_envs import Stuck

verb, folder = sys.argv[1:]
one = lambda: Stuck(folder + "/log")
key = jax.random.key(0)
if verb == "sweep":
    jrl.sweep(small_dqn(), one, steps=9_000, seeds=1, eval_episodes=1, directory=folder + "/sweep")
elif verb == "train":
    jrl.train(small_dqn(), one, key=key, steps=9_000)
else:
    jrl.evaluate("random", env=one, key=key, episodes=9_000)
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("verb", "number"),
    [
        ("sweep", signal.SIGTERM),
        ("sweep", signal.SIGINT),
        ("sweep", signal.SIGKILL),
        ("train", signal.SIGTERM),
        ("evaluate", signal.SIGTERM),
    ],
)
def test_a_stuck_env_is_stopped_and_leaves_no_process(verb, number, tmp_path, room_for_a_process):
    log, command = tmp_path / "log", [sys.executable, "-c", SCRIPT, verb, str(tmp_path)]
    with subprocess.Popen(command, cwd=ROOT) as process:
        while not (log.exists() and "stuck" in log.read_text()):
            assert process.poll() is None
            time.sleep(0.1)
        others = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(60) == -number
    psutil.wait_procs(others, timeout=10)
    assert others
    assert not [x for x in others if x.is_running() and x.status() != psutil.STATUS_ZOMBIE]
    if verb == "sweep" and number != signal.SIGKILL:
        assert jrl.load_results(tmp_path / "sweep")._store.get((0, 0)).steps == 240


def test_a_worker_frees_the_envs_that_it_closes(key):
    env, sizes = jrl.make(Heavy), []
    with contextlib.closing(Worker()) as worker:
        for _ in range(10):
            with contextlib.closing(Exchange(env, 4, worker.open)) as exchange:
                exchange.reset(key)
                step = exchange.pool.step(np.ones(4, int), np.ones(4, bool))
            sizes.append(step.info["megabytes"][0])
    assert sizes[-1] < sizes[1] + 20


@pytest.mark.long
def test_the_callers_jax_settings_hold_in_a_sweep_on_a_python_env(key):
    options = {"steps": 100, "evaluations": 1, "eval_episodes": 1}
    with jax.threefry_partitionable(not jax.config.jax_threefry_partitionable):
        swept = sweep(env=Counter, seeds=1, **options).run()
        assert_same(swept.state, jrl.train(small_dqn(), Counter, key=key, **options).state)


def test_settings_of_a_with_block_reach_another_thread():
    from concurrent.futures import ThreadPoolExecutor

    def read():
        return jax.config.jax_default_matmul_precision, jax.config.jax_enable_x64

    with jax.default_matmul_precision("bfloat16"), jax.enable_x64(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(programs.with_present_settings(read)).result() == ("bfloat16", True)
        assert pool.submit(read).result() == ("highest", False)


@pytest.mark.long
def test_train_over_many_static_settings_keeps_only_the_latest_programs(key):
    def alive():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    counts = []
    for size in range(2 * programs.KEPT):
        algo = Scripted(n_epochs=1 + size)
        jrl.train(algo, Dial(), key=key, steps=20, evaluations=1, eval_episodes=1)
        counts.append(alive())
    assert counts[-1] <= counts[programs.KEPT] + 2
